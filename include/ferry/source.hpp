#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <ferry/stop_token.hpp>

#pragma GCC visibility push(default)

namespace ferry {

/// One range of bytes for a `Source` to read.
struct ReadRequest {
  std::uint64_t offset;        ///< Where the range starts in the source.
  std::span<std::byte> bytes;  ///< The memory to fill. Its size is the length of the range.
};

/// Tells the library how a `Source` is best read. All but `largest_gap` must be above 0.
struct SourceHints {
  /// Every request starts at a multiple of this, and ends at a multiple or at the end of the
  /// source.
  std::size_t alignment = 1;
  /// The approximate upper limit on the bytes in one request. Larger tensors take several requests.
  std::size_t request_size = std::size_t{4} << 20U;
  /// How many calls of `read` one load makes at the same time, up to 128.
  std::size_t depth = 8;
  /// Two ranges are joined into one request if at most this many bytes lie between them.
  std::size_t largest_gap = 4096;
};

/// The bytes of one file, wherever they are kept. Implement this to load a checkpoint from your own
/// storage, and pass it to `Checkpoint::open_source`. Several threads may call it at once.
class Source {
 public:
  virtual ~Source() = default;

  /// Returns the file's size in bytes. The library asks only once.
  [[nodiscard]] virtual std::uint64_t size() const = 0;
  /// Returns how the file is best read. The library asks only once.
  [[nodiscard]] virtual SourceHints hints() const { return {}; }

  /// Fills every request, blocking until all are done, or throws. No request reaches past `size()`.
  /// The function must also throw if the file has changed, because the library cannot tell. A long
  /// read should give up when `stop` requests that.
  ///
  /// If it throws an `Error`, the tensors concerned fail with that error's code; any other
  /// exception becomes `Io`. After an `Error` whose `error_number()` is `ETIMEDOUT`, that load
  /// makes no more requests.
  virtual void read(std::span<const ReadRequest> requests, const StopToken& stop) const = 0;
};

/// Finds sources by name, so that indexes, split models and folders can be opened from any storage.
/// Pass one in `OpenOptions::file_system`. The parts of a name are separated by "/".
class FileSystem {
 public:
  virtual ~FileSystem() = default;

  /// Returns the source of the file with that name, or null if there is no such file. A folder
  /// gives null too.
  [[nodiscard]] virtual std::shared_ptr<Source> open(std::string_view name,
                                                     const StopToken& stop) = 0;

  /// Returns the names of the entries in a folder, without the folder's own name in front. The
  /// default returns none, and a folder then opens only if it holds "model.safetensors" or that
  /// file's index.
  [[nodiscard]] virtual std::vector<std::string> list(std::string_view /*folder*/,
                                                      const StopToken& /*stop*/) {
    return {};
  }

  /// Returns a path or URL with which `Checkpoint::open` could open the named file without this
  /// file system, for `Checkpoint::location`. The default returns an empty string, which means that
  /// there is none.
  [[nodiscard]] virtual std::string location_of(std::string_view /*name*/) const { return {}; }
};

}  // namespace ferry

#pragma GCC visibility pop
