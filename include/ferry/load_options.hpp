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

/// Chooses how a checkpoint's local files are read.
enum class ReadMode : std::uint8_t {
  /// Uses `Direct` for large tensors that are on a local disk and not cached, and otherwise
  /// `Buffered`.
  Auto,
  /// Bypasses the page cache. If the file system refuses that, `Buffered` is used instead.
  Direct,
  /// Copies from a mapping of the file. If the file shrinks during the load, the process is killed.
  Mapped,
  /// Reads through the page cache, so the next load of the file is faster.
  Buffered,
  /// On the CPU, `load` returns tensors that point into a private mapping of the file, with no
  /// copy. If the file shrinks while such a tensor lives, the process is killed. Tensors that must
  /// be changed or go to another device are read as by `Auto`.
  ZeroCopy,
};

/// Selects part of a tensor along one axis, in one of three ways: a range (`start:stop:step`, as in
/// `BufferView::sliced`), a single `index`, or one rank's `shard`.
struct Slice {
  /// The axis to cut. A negative axis counts from the end.
  std::int64_t axis = 0;
  /// The first position of the range. If empty, the range is open at its start.
  std::optional<std::int64_t> start = std::nullopt;
  /// The position before which the range ends. If empty, the range is open at its end.
  std::optional<std::int64_t> stop = std::nullopt;
  /// The distance between the positions of the range, which may be negative.
  std::int64_t step = 1;
  /// A single position to take instead of a range. The axis is then dropped from the result.
  std::optional<std::int64_t> index = std::nullopt;
  /// Which of the `ranks` shards to take. `shard` sets this.
  std::int64_t rank = 0;
  /// The number of shards that the axis is cut into, or 0 for a range or an index.
  std::int64_t ranks = 0;

  /// Returns the slice for one of `ranks` shards of an axis, cut as `torch.chunk` cuts: the last
  /// shards may be short or empty. Throws `OutOfRange` unless `rank` is from 0 to `ranks - 1`.
  [[nodiscard]] static Slice shard(std::int64_t axis, std::int64_t rank, std::int64_t ranks);

  friend bool operator==(const Slice&, const Slice&) = default;
};

/// Selects part of a tensor along several axes, with at most one slice for each axis. Axes are
/// numbered as in the stored tensor, before any is dropped. An empty region is the whole tensor.
using TensorRegion = std::vector<Slice>;

/// A function that is told how many bytes are done, and how many there are in all. It is called on
/// the library's threads, one call at a time. If it throws, the rest of the work fails with
/// `TaskFailed`.
using ProgressCallback = std::function<void(std::size_t done, std::size_t total)>;

/// Chooses which tensors a load reads, which part of each, as what dtype, and how.
struct LoadOptions {
  /// The names of the tensors to load. The default is all of them.
  std::optional<std::vector<std::string>> names = std::nullopt;
  /// The floating-point dtype that floating-point tensors are cast to. Other tensors keep their
  /// dtype.
  std::optional<DType> dtype = std::nullopt;
  /// For each name, the part of that tensor to load. Packed and quantised tensors can be cut only
  /// between their blocks.
  std::map<std::string, Slice, std::less<>> slices = {};
  /// How the files are read.
  ReadMode read = ReadMode::Auto;
  /// A function to call as the load advances.
  ProgressCallback progress = nullptr;
  /// Cancels the load: the tensors that have not arrived yet fail with `Cancelled`.
  StopToken stop = {};
  /// For each name, the part of that tensor to load along several axes. A tensor that is also in
  /// `slices` is cut by both.
  std::map<std::string, TensorRegion, std::less<>> regions = {};
  /// If true, quantised tensors are decoded to plain ones of `dtype`, or bf16 by default, and their
  /// scales and other parts are left out of the result. Names and slices then refer to the decoded
  /// tensors, which can be cut anywhere.
  bool dequantize = false;
};

/// Returns the name of the mode.
[[nodiscard]] std::string to_string(ReadMode mode);
/// Describes the slice as text, without blocking.
[[nodiscard]] std::string to_string(const Slice& slice);
/// Describes the options as text, without blocking.
[[nodiscard]] std::string to_string(const LoadOptions& options);

}  // namespace ferry

#pragma GCC visibility pop
