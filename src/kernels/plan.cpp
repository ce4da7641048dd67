#include "kernels/plan.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <numeric>

#include "base/checked.hpp"

namespace ferry::kernels {
namespace {

using detail::as_signed;
using detail::as_size;

constexpr std::int64_t divide_up(std::int64_t total, std::int64_t part) noexcept {
  return (total + part - 1) / part;
}

}  // namespace

Offsets merge_axes(std::span<const Axis> given, Axes& merged) noexcept {
  Offsets origin{};
  // This is an insertion sort from the back, because axes nearly always come outermost first.
  std::array<Axis, Shape::max_rank> sorted;
  std::size_t count = 0;
  for (std::size_t i = given.size(); i-- > 0;) {
    Axis axis = given[i];
    if (axis.extent == 1) continue;
    if (axis.dst_stride < 0) {
      origin.dst_offset += (axis.extent - 1) * axis.dst_stride;
      origin.src_offset += (axis.extent - 1) * axis.src_stride;
      axis = {axis.extent, -axis.dst_stride, -axis.src_stride};
    }
    std::size_t at = count++;
    for (; at > 0 && sorted[at - 1].dst_stride > axis.dst_stride; --at) sorted[at] = sorted[at - 1];
    sorted[at] = axis;
  }
  for (const Axis& axis : std::span(sorted).first(count)) append_merging(merged, axis);
  return origin;
}

MergedAxes::MergedAxes(std::span<const Axis> given, std::int64_t dst_size,
                       std::int64_t src_size) noexcept
    : origin(merge_axes(given, axes)) {
  if (axes.empty()) axes.push_back({1, dst_size, src_size});
}

Blocks::Blocks(std::span<const Axis> axes, std::int64_t capacity, std::int64_t src_run,
               Order order) noexcept
    : axes_(axes) {
  std::fill_n(extents_.begin(), axes.size(), 1);

  std::array<std::size_t, Shape::max_rank> storage;
  const std::span src_order = std::span(storage).first(axes.size());
  std::iota(src_order.begin(), src_order.end(), 0);
  std::ranges::sort(src_order, {}, [&](std::size_t i) { return std::abs(axes[i].src_stride); });
  for (const std::size_t i : src_order) {
    if (axes[i].src_stride == 0) continue;
    grow(i, std::min(src_run, capacity));
    if (extents_[i] < axes[i].extent) break;
  }
  for (std::size_t i = 0; i < axes.size(); ++i) {
    grow(i, capacity);
    if (extents_[i] < axes[i].extent) break;
  }

  for (std::size_t i = 0; i < axes.size(); ++i) count_ *= count_along(i);
  const auto is_cut = [&](std::size_t i) { return axes[i].src_stride != 0 && count_along(i) > 1; };
  const auto first_cut = std::ranges::find_if(src_order, is_cut);
  if (order == Order::Panels && first_cut != src_order.end()) panel_axis_ = *first_cut;
}

std::size_t Blocks::count_along(std::size_t axis) const noexcept {
  return as_size(divide_up(axes_[axis].extent, extents_[axis]));
}

void Blocks::grow(std::size_t axis, std::int64_t capacity) noexcept {
  elements_ /= extents_[axis];
  const std::int64_t room = capacity / elements_;
  const std::int64_t whole = axes_[axis].extent;
  // A long axis is cut at a power of two, to get whole vectors and cache lines. Any other axis is
  // cut evenly, because it would otherwise leave many blocks nearly empty.
  const bool is_long = room >= 16 && (whole > 4 * room || whole % 16 == 0) && whole > room;
  const std::int64_t part =
      is_long ? as_signed(std::bit_floor(as_size(room))) : divide_up(whole, divide_up(whole, room));
  extents_[axis] = std::max(extents_[axis], part);
  elements_ *= extents_[axis];
}

// A panel is a few blocks wide along the axis on which the source's runs continue. Blocks are
// numbered across a panel, then in the destination's order, and then from panel to panel.
Offsets Blocks::locate(std::size_t index, Axes& block) const noexcept {
  const std::size_t across = count_along(panel_axis_);
  const std::size_t most_width = panel_axis_ == 0 ? across : 16;
  const std::size_t panel_blocks = count_ / across * most_width;
  const std::size_t panel_start = index / panel_blocks * most_width;
  const std::size_t width = std::min(most_width, across - panel_start);
  const std::size_t along_panel_axis = panel_start + index % panel_blocks % width;
  index = index % panel_blocks / width;

  Offsets start{};
  block.clear();
  for (std::size_t i = 0; i < axes_.size(); ++i) {
    Axis axis = axes_[i];
    if (extents_[i] < axis.extent) {
      std::size_t position = along_panel_axis;
      if (i != panel_axis_) {
        position = index % count_along(i);
        index /= count_along(i);
      }
      const std::int64_t first = as_signed(position) * extents_[i];
      start.dst_offset += first * axis.dst_stride;
      start.src_offset += first * axis.src_stride;
      axis.extent = std::min(extents_[i], axis.extent - first);
    }
    if (i == 0 || axis.extent > 1) block.push_back(axis);
  }
  return start;
}

}  // namespace ferry::kernels
