#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include <ferry/load_options.hpp>

#include "base/error.hpp"
#include "base/function_ref.hpp"
#include "io/file.hpp"
#include "io/sink.hpp"
#include "transfer/decode_move.hpp"
#include "transfer/file_move.hpp"
#include "transfer/progress_tracker.hpp"

/// The only path between files and memory, for loads, saves and the pager. Tensors are cut into
/// chunks, and several threads each take one chunk at a time through all its steps. So reading,
/// casting and copying overlap, in bounded memory.
namespace ferry::detail {

/// Host memory of size `kept_bytes`, which keeps a quantised tensor's tiles after they are read.
struct KeptTiles {
  const Storage* storage = nullptr;
  bool is_filled = false;  ///< If set, an earlier read has filled it, and no file is read.
  std::size_t offset = 0;  ///< Where the first tile starts in `storage`.
};

/// The read of one tensor from a file into memory. The holder must keep both alive.
struct FileRead {
  const File* file;
  std::string_view name;         ///< For messages.
  std::optional<FileMove> move;  ///< Empty if the tensor is empty, `mapped` or decoded.
  Range mapped = {};             ///< The bytes of a zero-copy tensor, which are only checked.
  /// A read starts only after the reads of all earlier rounds have ended, because those may write
  /// the same bytes.
  std::size_t round = 0;
  std::vector<DecodeMove> decodes = {};  ///< For a quantised tensor with its codes in `file`.
  KeptTiles kept = {};
};

struct ReadSettings {
  ReadMode mode = ReadMode::Buffered;
  ProgressCallback progress = nullptr;
  StopToken stop = {};
  bool into_new_memory = false;  ///< If set, each chunk's pages are faulted in with one call.
};

/// Called once for each read, on any thread, as soon as nothing more touches that read's memory.
using OnArrival = FunctionRef<void(std::size_t index, const Failure&)>;

/// Blocks until all the reads have ended. A failed read does not stop the others, and the first
/// error is thrown at the end. If planning runs out of memory, this throws and never calls
/// `arrived`.
void read_tensors(std::span<const FileRead> reads, const ReadSettings& settings, OnArrival arrived);
void read_tensors(std::span<const FileRead> reads, const ReadSettings& settings);

/// Blocks until all the moves have been written, or throws the first error.
void write_tensors(const Sink& sink, std::span<const FileMove> moves, ProgressTracker& progress);
void write_tensors(const Sink& sink, std::span<const FileMove> moves);

}  // namespace ferry::detail
