#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <ferry/checkpoint.hpp>

#pragma GCC visibility push(default)

namespace ferry {

struct DiffOptions {
  /// Two values match if |a - b| <= atol + rtol * |b|, or if both are NaN.
  double atol = 0;
  double rtol = 0;
  /// Compares quantised weights by what they decode to: in the dtype of the other side's tensor if
  /// that is a plain floating one, and otherwise in f32.
  bool dequantize = false;
  ProgressCallback progress = nullptr;
  /// Once it asks to stop, `diff` throws `Cancelled`.
  StopToken stop = {};
};

/// How two checkpoints differ in the tensor of one name.
struct TensorDifference {
  std::string name;
  std::optional<TensorInfo> a;  ///< Empty if that checkpoint lacks it.
  std::optional<TensorInfo> b;
  bool dtype_differs = false;
  bool shape_differs = false;
  /// The values that do not match. For a type that has no plain values, such as GGUF's blocks, the
  /// bytes.
  std::size_t mismatches = 0;
  /// The largest |a - b|, which is infinite if a NaN meets a number. Empty unless the shapes are
  /// equal and both have plain values.
  std::optional<double> largest_difference = std::nullopt;
};

/// The tensors that only one checkpoint has, or that differ in dtype, shape or value, in the order
/// of their names. It reads both a few MiB at a time. Metadata is not compared.
[[nodiscard]] std::vector<TensorDifference> diff(const Checkpoint& a, const Checkpoint& b,
                                                 const DiffOptions& options = {});
[[nodiscard]] std::vector<TensorDifference> diff(const std::filesystem::path& a,
                                                 const std::filesystem::path& b,
                                                 const DiffOptions& options = {});

[[nodiscard]] std::string to_string(const DiffOptions& options);
/// Its name, and what differs in words.
[[nodiscard]] std::string to_string(const TensorDifference& difference);

}  // namespace ferry

#pragma GCC visibility pop
