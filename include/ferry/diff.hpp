#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <ferry/checkpoint.hpp>

#pragma GCC visibility push(default)

namespace ferry {

/// The options of `diff`. Two values match if `|a - b| <= atol + rtol * |b|`, or if both are NaN.
struct DiffOptions {
  double atol = 0;  ///< The absolute tolerance.
  double rtol = 0;  ///< The tolerance relative to the second checkpoint's value.
  /// If true, quantised weights are compared by their decoded values. They are decoded to the dtype
  /// of the other checkpoint's tensor if that is a plain floating-point tensor, and otherwise to
  /// f32.
  bool dequantize = false;
  /// A function to call as the comparison advances.
  ProgressCallback progress = nullptr;
  /// Cancels the comparison, which then throws `Cancelled`.
  StopToken stop = {};
};

/// Describes how one tensor differs between two checkpoints.
struct TensorDifference {
  std::string name;             ///< The tensor's name.
  std::optional<TensorInfo> a;  ///< The tensor in the first checkpoint, if it is there.
  std::optional<TensorInfo> b;  ///< The tensor in the second checkpoint, if it is there.
  bool dtype_differs = false;   ///< Whether the two dtypes differ.
  bool shape_differs = false;   ///< Whether the two shapes differ.
  /// The number of values that do not match. For a type that has no plain values, such as GGUF's
  /// blocks, it counts bytes.
  std::size_t mismatches = 0;
  /// The largest `|a - b|`, which is infinite if only one of a pair is NaN. It is empty unless the
  /// shapes are equal and both tensors have plain values.
  std::optional<double> largest_difference = std::nullopt;
};

/// Compares two checkpoints, and returns the tensors that only one has or that differ in dtype,
/// shape or value, sorted by name. Metadata is not compared. Blocks while it reads both, a few MiB
/// at a time. Throws `InvalidArgument` for a negative or infinite tolerance, and the error of any
/// read that fails.
[[nodiscard]] std::vector<TensorDifference> diff(const Checkpoint& a, const Checkpoint& b,
                                                 const DiffOptions& options = {});
/// Opens the checkpoints at two paths, and compares them.
[[nodiscard]] std::vector<TensorDifference> diff(const std::filesystem::path& a,
                                                 const std::filesystem::path& b,
                                                 const DiffOptions& options = {});

/// Describes the options as text, without blocking.
[[nodiscard]] std::string to_string(const DiffOptions& options);
/// Returns the tensor's name, and says in words what differs.
[[nodiscard]] std::string to_string(const TensorDifference& difference);

}  // namespace ferry

#pragma GCC visibility pop
