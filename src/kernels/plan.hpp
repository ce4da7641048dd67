#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/axes.hpp"

namespace ferry::kernels {

/// Writes to `merged` an equivalent list with the fewest axes, in order of the destination's
/// strides, which become positive. Returns how far the first element has moved because axes were
/// reversed.
Offsets merge_axes(std::span<const Axis> given, Axes& merged) noexcept;

/// The result of `merge_axes`, with at least one axis.
struct MergedAxes {
  /// A copy of one element gets one axis, with the elements' sizes as its strides.
  MergedAxes(std::span<const Axis> given, std::int64_t dst_size, std::int64_t src_size) noexcept;

  Axes axes;
  Offsets origin;
};

/// A layout cut into numbered blocks, each of which reads and writes long runs of memory.
class Blocks {
 public:
  enum class Order : std::uint8_t {
    Destination,  ///< Threads that take ranges of blocks avoid each other's cache lines.
    Panels,       ///< Consecutive blocks reuse the same pages on both sides.
  };

  /// A block has at most `capacity` elements. It first grows to `src_run` elements in the source's
  /// memory order, and then as far as it can in the destination's order.
  Blocks(std::span<const Axis> axes, std::int64_t capacity, std::int64_t src_run,
         Order order) noexcept;

  [[nodiscard]] std::size_t count() const noexcept { return count_; }

  /// Returns the offsets of block `index`, and stores its axes in `block`.
  Offsets locate(std::size_t index, Axes& block) const noexcept;

 private:
  void grow(std::size_t axis, std::int64_t capacity) noexcept;
  std::size_t count_along(std::size_t axis) const noexcept;

  std::span<const Axis> axes_;
  std::array<std::int64_t, Shape::max_rank> extents_;  // Those of a block that is not at an edge.
  std::int64_t elements_ = 1;
  std::size_t count_ = 1;
  std::size_t panel_axis_ = 0;
};

}  // namespace ferry::kernels
