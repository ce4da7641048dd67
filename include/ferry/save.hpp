#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <ferry/checkpoint.hpp>
#include <ferry/named_views.hpp>

#pragma GCC visibility push(default)

namespace ferry {

/// The options of `save`, `save_async` and `serialize`.
struct SaveOptions {
  /// The most bytes of tensors in one file. A larger checkpoint is written as shards with an index,
  /// and a tensor that is larger by itself gets a shard of its own. By default there is one file.
  std::optional<std::size_t> max_shard_size = std::nullopt;
  /// Text to store in the header, by key.
  Checkpoint::Metadata metadata = {};
  /// A function to call as the save advances.
  ProgressCallback progress = nullptr;
  /// Cancels the save, which then fails with `Cancelled`, unless it is too late to stop.
  StopToken stop = {};
  /// If true, the path is the one file to write, whatever its name, and any index or shards beside
  /// it are left alone. This cannot be combined with `max_shard_size`.
  bool only_this_file = false;
  /// If false, the save ends without waiting for the data to reach the disk. The checkpoint then
  /// survives if the process is killed, but may not survive a power cut.
  bool flush = true;
  /// If true, the header has a `__metadata__` entry even when `metadata` is empty.
  bool keep_empty_metadata = false;
};

/// Writes tensors as a safetensors checkpoint, after the stream's earlier work. The views must have
/// dtypes, and may have any layout and be on any device. `path` is a file, or a folder in which to
/// write "model.safetensors".
///
/// Blocks until the checkpoint is on the disk. Whatever goes wrong, even if the process is killed,
/// `path` holds either the whole old checkpoint or the whole new one. Throws `Io`, `Unsupported`
/// for a dtype that safetensors lacks, or the error of work that should have produced a tensor.
void save(const std::filesystem::path& path, const NamedViews& tensors, const Stream& stream,
          const SaveOptions& options = {});

/// Writes the bytes of one safetensors file to memory, and blocks as `save` does. It calls
/// `allocate` once with the file's size, and writes to the memory that `allocate` returns. Throws
/// `OutOfMemory` if that is null.
void serialize(const NamedViews& tensors, const std::function<std::byte*(std::size_t)>& allocate,
               const Stream& stream, const SaveOptions& options = {});

/// The two events of a save that is running in the background.
struct PendingSave {
  Event captured;    ///< Completes when the tensors may be changed again.
  Event completion;  ///< Completes when the checkpoint is on the disk, or fails with the error.
};

/// Starts a `save` in the background, without waiting. The tensors are captured, by a copy to host
/// memory, and the files are written from that copy. If the copy would not fit, the files are
/// written from the tensors themselves, which count as captured only after that.
///
/// The stream's later work waits for the capture, as does any work that writes the tensors. Saves
/// to one path finish in the order of their calls, and a normal exit waits for them. The call
/// throws only for bad arguments; other errors fail `completion`.
PendingSave save_async(const std::filesystem::path& path, const NamedViews& tensors,
                       const Stream& stream, const SaveOptions& options = {});

/// Returns the `completion` event of each background save that has not ended. Never blocks.
[[nodiscard]] std::vector<Event> pending_saves();

/// Describes the save as text, without blocking.
[[nodiscard]] std::string to_string(const PendingSave& save);
/// Describes the options as text, without blocking.
[[nodiscard]] std::string to_string(const SaveOptions& options);

}  // namespace ferry

#pragma GCC visibility pop
