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

/// The one way between files and memory, for loads, saves and the pager. Tensors are cut into
/// chunks, and each of several threads takes one at a time from start to end. So reading, casting
/// and copying overlap, in bounded memory.
namespace ferry::detail {

/// Host memory of `kept_bytes`, in which a quantised tensor's tiles stay once they have been read.
struct KeptTiles {
  const Storage* storage = nullptr;
  bool is_filled = false;  ///< By an earlier read of the same tiles, so no file is read.
  std::size_t offset = 0;  ///< Of the first tile in `storage`.
};

/// One tensor's way from a file into memory. Whoever holds it keeps both alive.
struct FileRead {
  const File* file;
  std::string_view name;         ///< For messages.
  std::optional<FileMove> move;  ///< Empty if the tensor is empty, `mapped` or decoded.
  Range mapped = {};             ///< The bytes that it uses in place. They are only checked.
  /// It starts once the reads of all earlier rounds have ended, which may write the same bytes.
  std::size_t round = 0;
  std::vector<DecodeMove> decodes = {};  ///< Of a quantised tensor, whose codes are in `file`.
  KeptTiles kept = {};
};

struct ReadSettings {
  ReadMode mode = ReadMode::Buffered;
  ProgressCallback progress = nullptr;
  StopToken stop = {};
  bool into_new_memory = false;  ///< Whose pages are better faulted in together.
};

/// Told once of each read, on any thread, as soon as nothing more touches its memory.
using OnArrival = FunctionRef<void(std::size_t index, const Failure&)>;

/// Blocks until all the reads have ended. One that fails does not stop the others, and the first
/// error is thrown at the end. If there is no memory to start with, `arrived` is never called.
void read_tensors(std::span<const FileRead> reads, const ReadSettings& settings, OnArrival arrived);
void read_tensors(std::span<const FileRead> reads, const ReadSettings& settings);

/// Blocks until all are written, or throws the first error.
void write_tensors(const Sink& sink, std::span<const FileMove> moves, ProgressTracker& progress);
void write_tensors(const Sink& sink, std::span<const FileMove> moves);

}  // namespace ferry::detail
