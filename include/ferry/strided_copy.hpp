#pragma once

#include <cstdint>
#include <span>

#include <ferry/dtype.hpp>

#pragma GCC visibility push(default)

namespace ferry::backend {

/// One dimension of a strided copy. Either stride may be negative, and the source's may be zero.
struct Axis {
  std::int64_t extent;      ///< The number of elements along the axis.
  std::int64_t dst_stride;  ///< The distance between them in the destination, in bytes.
  std::int64_t src_stride;  ///< The distance between them in the source, in bytes.
};

/// Says where one row of a gather or a scatter starts on each side.
struct Row {
  std::int64_t dst_offset;  ///< The distance in bytes from the destination's first element.
  std::int64_t src_offset;  ///< The distance in bytes from the source's first element.
};

/// Describes a copy that changes layout and dtype, without naming the memory. When the library
/// passes one to a back end, every element is in bounds, no destination element is written twice,
/// and the two sides do not overlap.
///
/// The two dtypes are either equal or castable, and are never packed. Elements need not be aligned.
struct StridedCopy {
  DType dst_dtype;  ///< The type of the destination's elements.
  DType src_dtype;  ///< The type of the source's elements.
  /// The dimensions, in any order. Every extent is positive. With no axes, one element is copied.
  std::span<const Axis> axes;
  /// The rows of a gather or a scatter. If there are any, the copy over `axes` is made once for
  /// each row, at that row's offsets.
  std::span<const Row> rows;
  /// If not null, an address at which the device's kernels can read `rows` while the copy runs.
  const void* row_table = nullptr;
};

}  // namespace ferry::backend

#pragma GCC visibility pop
