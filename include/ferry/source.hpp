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

/// Asks for `bytes` to be filled with those of a source from `offset` on.
struct ReadRequest {
  std::uint64_t offset;
  std::span<std::byte> bytes;
};

/// How a source is best read.
struct SourceHints {
  /// Every request starts at a multiple of this, and ends at one or at the end of the source.
  std::size_t alignment = 1;
  /// Tensors are cut into requests of about this size at most.
  std::size_t request_size = std::size_t{4} << 20U;
  /// How many calls of `read` one load makes at once, up to 128.
  std::size_t depth = 8;
  /// Ranges with no more than this between them are asked for as one.
  std::size_t largest_gap = 4096;
};

/// The bytes of one file, wherever it is kept. Any thread may call it, and several at once.
class Source {
 public:
  virtual ~Source() = default;

  /// This and `hints` are asked once.
  [[nodiscard]] virtual std::uint64_t size() const = 0;
  [[nodiscard]] virtual SourceHints hints() const { return {}; }

  /// Blocks until every request is filled, or throws. It also throws if the file has changed. The
  /// tensors concerned then fail with `Io`, or with the code of an `Error`. No request reaches past
  /// `size`. After an `Error` whose number is `ETIMEDOUT`, a load asks for nothing more.
  virtual void read(std::span<const ReadRequest> requests, const StopToken& stop) const = 0;
};

/// Finds sources by name, so that indexes, split models and folders open from any storage. The
/// parts of a name are divided by "/".
class FileSystem {
 public:
  virtual ~FileSystem() = default;

  /// Null if there is no such file, as for a folder.
  [[nodiscard]] virtual std::shared_ptr<Source> open(std::string_view name,
                                                     const StopToken& stop) = 0;

  /// The names in a folder, without the folder's own. By default there are none, and a folder then
  /// opens only if its checkpoint has the usual name.
  [[nodiscard]] virtual std::vector<std::string> list(std::string_view /*folder*/,
                                                      const StopToken& /*stop*/) {
    return {};
  }

  /// What would open this file with no file system given, for `Checkpoint::location`. By default
  /// there is nothing that would, and it is empty.
  [[nodiscard]] virtual std::string location_of(std::string_view /*name*/) const { return {}; }
};

}  // namespace ferry

#pragma GCC visibility pop
