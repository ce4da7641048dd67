#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <ferry/dtype.hpp>
#include <ferry/stop_token.hpp>

#pragma GCC visibility push(default)

namespace ferry {

/// How a checkpoint's files are read.
enum class ReadMode : std::uint8_t {
  Auto,      ///< `Direct` for large tensors on a local disk and not cached, else `Buffered`.
  Direct,    ///< Past the page cache. Where the file system refuses that, `Buffered`.
  Mapped,    ///< Copied from a mapping. A file that shrinks meanwhile ends the process.
  Buffered,  ///< Through the page cache, which it fills for the next load.
  /// On the CPU, `load` gives a private mapping of the file, where a tensor needs no change. A file
  /// that shrinks while such a tensor lives ends the process. Anything else is read as by `Auto`.
  ZeroCopy,
};

/// Part of a tensor: NumPy's `start:stop:step` along one axis, as in `BufferView::sliced`.
struct Slice {
  std::int64_t axis = 0;
  std::optional<std::int64_t> start = std::nullopt;
  std::optional<std::int64_t> stop = std::nullopt;
  std::int64_t step = 1;
  /// Instead of those three: the one position to take. The axis is dropped.
  std::optional<std::int64_t> index = std::nullopt;
  /// Instead of all those, if `ranks` is above 0: see `shard`.
  std::int64_t rank = 0;
  std::int64_t ranks = 0;

  /// One rank's part, cut as `torch.chunk` cuts: the last may be short, or empty. Throws
  /// `OutOfRange` unless `rank` is from 0 to `ranks - 1`.
  [[nodiscard]] static Slice shard(std::int64_t axis, std::int64_t rank, std::int64_t ranks);

  friend bool operator==(const Slice&, const Slice&) = default;
};

/// Part of a tensor along several axes, with at most one slice for each. Axes are counted as the
/// tensor is stored, before any is dropped. An empty region is the whole tensor.
using TensorRegion = std::vector<Slice>;

/// Told how many bytes are done, and of how many. It is called on the library's threads, one call
/// at a time. If it throws, the rest of the work fails with `TaskFailed`.
using ProgressCallback = std::function<void(std::size_t done, std::size_t total)>;

struct LoadOptions {
  /// The tensors to load. By default, all of them.
  std::optional<std::vector<std::string>> names = std::nullopt;
  /// What floating tensors are cast to. The others stay as they are.
  std::optional<DType> dtype = std::nullopt;
  /// By name, the part of a tensor to load. Packed and quantised ones are cut between blocks only.
  std::map<std::string, Slice, std::less<>> slices = {};
  ReadMode read = ReadMode::Auto;
  ProgressCallback progress = nullptr;
  /// Once it asks to stop, the tensors that have not arrived fail with `Cancelled`.
  StopToken stop = {};
  /// As `slices`, along several axes. A tensor that is in both is cut by both.
  std::map<std::string, TensorRegion, std::less<>> regions = {};
  /// Quantised tensors arrive as plain ones of `dtype`, by default bf16, without their scales and
  /// other parts. Names and slices are then those of the decoded tensors, which can be cut
  /// anywhere.
  bool dequantize = false;
};

[[nodiscard]] std::string to_string(ReadMode mode);
[[nodiscard]] std::string to_string(const Slice& slice);
[[nodiscard]] std::string to_string(const LoadOptions& options);

}  // namespace ferry

#pragma GCC visibility pop
