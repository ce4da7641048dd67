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

struct SaveOptions {
  /// Above this many bytes of tensors, the checkpoint is written as shards with an index. A larger
  /// tensor gets a shard of its own.
  std::optional<std::size_t> max_shard_size = std::nullopt;
  Checkpoint::Metadata metadata = {};
  ProgressCallback progress = nullptr;
  /// If it asks to stop in time, `save` throws `Cancelled`.
  StopToken stop = {};
  /// Takes the path as the one file to write, whatever its name, and leaves any index or shards
  /// beside it alone.
  bool only_this_file = false;
  /// If false, the save ends before the disk has it. It then survives a kill, but not a power cut.
  bool flush = true;
  /// Writes `__metadata__` even if it is empty.
  bool keep_empty_metadata = false;
};

/// Writes typed views on any devices as safetensors, by value, after the stream's earlier work.
/// `path` is a file, or a folder in which to write "model.safetensors".
///
/// Blocks until the checkpoint is on the disk. Whatever goes wrong, and whenever the process is
/// killed, `path` holds the old checkpoint or the new one, whole. Throws `Io`, or the error of the
/// work that should have produced a tensor.
void save(const std::filesystem::path& path, const NamedViews& tensors, const Stream& stream,
          const SaveOptions& options = {});

/// As `save`, into memory. `allocate` is called once with the file's size, and gives its room.
void serialize(const NamedViews& tensors, const std::function<std::byte*(std::size_t)>& allocate,
               const Stream& stream, const SaveOptions& options = {});

/// A save that goes on in the background.
struct PendingSave {
  Event captured;    ///< The tensors may be changed again.
  Event completion;  ///< The checkpoint is on the disk, or this has the error.
};

/// As `save`, without waiting. The tensors are copied to host memory and written from there. If the
/// copy would not fit, they are written as they are, and count as captured once that is done.
///
/// The stream's later work follows the capture, as does any work that writes the tensors. Saves to
/// one path end in the order of their calls, and a normal exit waits for them. Only what is wrong
/// with the arguments is thrown here.
PendingSave save_async(const std::filesystem::path& path, const NamedViews& tensors,
                       const Stream& stream, const SaveOptions& options = {});

/// The `completion` of each save in the background that has not ended.
[[nodiscard]] std::vector<Event> pending_saves();

[[nodiscard]] std::string to_string(const PendingSave& save);
[[nodiscard]] std::string to_string(const SaveOptions& options);

}  // namespace ferry

#pragma GCC visibility pop
