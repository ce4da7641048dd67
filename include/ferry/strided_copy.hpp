#pragma once

#include <cstdint>
#include <span>

#include <ferry/dtype.hpp>

#pragma GCC visibility push(default)

namespace ferry::backend {

/// One dimension of a copy. Strides count bytes. Either may be negative, and the source's zero.
struct Axis {
  std::int64_t extent;
  std::int64_t dst_stride;
  std::int64_t src_stride;
};

/// Where one row of a gather or scatter starts on each side, in bytes from the origins.
struct Row {
  std::int64_t dst_offset;
  std::int64_t src_offset;
};

/// A change of layout and dtype, apart from the memory that it applies to. Every element is in
/// bounds, no destination element is written twice, and the two sides do not overlap.
///
/// The two dtypes are equal or castable, and never packed. Elements need not be aligned.
struct StridedCopy {
  DType dst_dtype;
  DType src_dtype;
  /// In any order. Every extent is positive. With no axes, one element is copied.
  std::span<const Axis> axes;
  /// If there are any, the copy is made once for each row instead of once at the origins.
  std::span<const Row> rows;
  /// If not null, where the device's kernels can read `rows` for as long as the copy runs.
  const void* row_table = nullptr;
};

}  // namespace ferry::backend

#pragma GCC visibility pop
