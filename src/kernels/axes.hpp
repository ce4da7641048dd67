#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include <ferry/detail/small_vector.hpp>
#include <ferry/shape.hpp>

#include "kernels/kernel_set.hpp"

namespace ferry::kernels {

/// Axes from the innermost outwards. The vector has room for any rank, so it never allocates.
using Axes = detail::SmallVector<Axis, Shape::max_rank>;

/// A distance in bytes on each side.
using Offsets = backend::Row;

/// Appends an outer axis. If it continues the last axis on both sides, the two are merged.
inline void append_merging(Axes& axes, const Axis& axis) noexcept {
  if (axis.extent == 1) return;
  if (!axes.empty()) {
    Axis& last = axes.back();
    if (axis.dst_stride == last.dst_stride * last.extent &&
        axis.src_stride == last.src_stride * last.extent) {
      last.extent *= axis.extent;
      return;
    }
  }
  axes.push_back(axis);
}

inline std::size_t count_elements(std::span<const Axis> axes) noexcept {
  std::size_t count = 1;
  for (const Axis& axis : axes) count *= static_cast<std::size_t>(axis.extent);
  return count;
}

/// Returns the offsets of the point that `for_each_point` visits at position `index`.
inline Offsets offsets_of_point(std::span<const Axis> axes, std::int64_t index) noexcept {
  Offsets offsets{};
  for (const Axis& axis : axes) {
    offsets.dst_offset += index % axis.extent * axis.dst_stride;
    offsets.src_offset += index % axis.extent * axis.src_stride;
    index /= axis.extent;
  }
  return offsets;
}

/// Calls `visit(dst, src)` at every point of `axes`, with the first axis changing fastest.
/// Each side is a pointer to bytes, or an offset.
template <class Dst, class Src, class Visit>
void for_each_point(Dst dst, Src src, std::span<const Axis> axes, const Visit& visit) {
  if (axes.empty()) {
    visit(dst, src);
    return;
  }
  const Axis first = axes.front();
  std::array<std::int64_t, Shape::max_rank> index;
  std::fill_n(index.begin() + 1, axes.size() - 1, 0);
  for (;;) {
    for (std::int64_t i = 0; i < first.extent; ++i) {
      visit(dst + i * first.dst_stride, src + i * first.src_stride);
    }
    std::size_t carry = 1;
    for (; carry < axes.size() && index[carry] + 1 == axes[carry].extent; ++carry) {
      dst -= index[carry] * axes[carry].dst_stride;
      src -= index[carry] * axes[carry].src_stride;
      index[carry] = 0;
    }
    if (carry == axes.size()) return;
    ++index[carry];
    dst += axes[carry].dst_stride;
    src += axes[carry].src_stride;
  }
}

}  // namespace ferry::kernels
