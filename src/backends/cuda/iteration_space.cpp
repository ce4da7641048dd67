#include "backends/cuda/iteration_space.hpp"

#include <algorithm>
#include <cstdlib>

#include "base/checked.hpp"
#include "kernels/plan.hpp"

namespace ferry::cuda {
namespace {

using backend::Axis;
using backend::Row;
using detail::as_size;

constexpr Row at_origin{0, 0};
constexpr std::int64_t warp_size = 32;
/// A run of at least this many elements is worth wide items, though the few elements left at its
/// end then need a second launch.
constexpr std::int64_t shortest_ragged_run = 1024;

constexpr Row operator*(Row row, std::int64_t times) noexcept {
  return {row.dst_offset * times, row.src_offset * times};
}

constexpr Row stride_of(const Axis& axis) noexcept { return {axis.dst_stride, axis.src_stride}; }

constexpr Axis axis_of(std::int64_t extent, Row stride) noexcept {
  return {extent, stride.dst_offset, stride.src_offset};
}

}  // namespace

IterationSpace::IterationSpace(Addresses origin, std::span<const Axis> axes,
                               std::span<const Row> rows, Sizes sizes, std::uint64_t row_table)
    : rows_(rows.empty() ? std::span(&at_origin, 1) : rows), sizes_(sizes), row_table_(row_table) {
  const kernels::MergedAxes layout(axes, sizes.dst_offset, sizes.src_offset);
  origin_ = origin + layout.origin;
  for (const Axis& axis : layout.axes) axes_.push_back(axis);
}

IterationSpace IterationSpace::divided(std::int64_t parts) const {
  IterationSpace finer = *this;
  finer.sizes_ = {sizes_.dst_offset / parts, sizes_.src_offset / parts};
  const std::int64_t run = run_length();
  finer.axes_ = {axis_of(run * parts, finer.sizes_)};
  for (const Axis& axis : std::span(axes_).subspan(run == axes_[0].extent ? 1 : 0)) {
    finer.axes_.push_back(axis);
  }
  return finer;
}

bool IterationSpace::is_aligned_to(Sizes sizes) const noexcept {
  return runs_are_aligned_to(sizes, 0);
}

bool IterationSpace::runs_are_aligned_to(Sizes sizes, std::size_t first_axis) const noexcept {
  Addresses bits = origin_;
  const auto include = [&bits](Row step) {
    bits = {bits.dst | as_size(step.dst_offset), bits.src | as_size(step.src_offset)};
  };
  for (const Axis& axis : std::span(axes_).subspan(first_axis)) include(stride_of(axis));
  std::ranges::for_each(rows_, include);
  return (bits.dst & as_size(sizes.dst_offset - 1)) == 0 &&
         (bits.src & as_size(sizes.src_offset - 1)) == 0;
}

std::int64_t IterationSpace::run_length() const noexcept {
  const auto [extent, dst_stride, src_stride] = axes_[0];
  return dst_stride == sizes_.dst_offset && src_stride == sizes_.src_offset ? extent : 1;
}

void IterationSpace::for_each_launch(
    std::span<const std::int64_t> lane_counts,
    detail::FunctionRef<void(const ThreadMap&, std::int64_t)> launch) const {
  IterationSpace rest = *this;
  for (const std::int64_t lanes : lane_counts) {
    const std::int64_t run = rest.run_length();
    const std::int64_t left_over = run % lanes;
    const bool suits = lanes == 1 || ((left_over == 0 || run >= shortest_ragged_run) &&
                                      rest.runs_are_aligned_to(sizes_ * lanes, 1));
    if (!suits) continue;
    rest.grouped(lanes).tiled().cut([&](const ThreadMap& map) { launch(map, lanes); });
    if (left_over == 0) return;
    rest = rest.slice(0, run - left_over, left_over);
  }
}

IterationSpace IterationSpace::slice(std::size_t axis, std::int64_t first,
                                     std::int64_t count) const {
  IterationSpace part = *this;
  part.origin_ = origin_ + stride_of(axes_[axis]) * first;
  part.axes_[axis].extent = count;
  return part;
}

/// Returns the space whose elements are whole groups of `lanes` adjacent elements.
IterationSpace IterationSpace::grouped(std::int64_t lanes) const {
  IterationSpace groups = *this;
  groups.axes_[0] = axis_of(axes_[0].extent / lanes, stride_of(axes_[0]) * lanes);
  if (groups.axes_[0].extent == 1 && axes_.size() > 1) {
    groups.axes_ = decltype(axes_)(std::span(axes_).subspan(1));
  }
  return groups;
}

/// In a transpose, a warp writes adjacent items but reads scattered ones. Putting the source's
/// densest axis next has the block's other warps read the rest of those cache lines.
IterationSpace IterationSpace::tiled() const {
  const auto spacing = [](const Axis& axis) {
    return axis.src_stride == 0 ? INT64_MAX : std::abs(axis.src_stride);
  };
  const Axis& inner = axes_[0];
  const Axis* densest = std::ranges::min_element(axes_, {}, spacing);
  if (densest == &inner || inner.src_stride == 0 || inner.extent % warp_size != 0) return *this;

  IterationSpace tiles = *this;
  tiles.axes_ = {axis_of(warp_size, stride_of(inner)), *densest,
                 axis_of(inner.extent / warp_size, stride_of(inner) * warp_size)};
  for (const Axis& axis : std::span(axes_).subspan(1)) {
    if (&axis != densest) tiles.axes_.push_back(axis);
  }
  return tiles;
}

// Each level of recursion halves an axis or drops one.
void IterationSpace::cut(Launch launch) const {  // NOLINT(misc-no-recursion)
  const std::size_t items = kernels::count_elements(axes_);
  if (axes_.size() <= ThreadMap::most_steps && items <= ThreadMap::most_items) {
    launch_rows(items, launch);
    return;
  }
  const std::size_t outermost = axes_.size() - 1;
  if (const std::int64_t extent = axes_[outermost].extent; extent > 1) {
    slice(outermost, 0, extent / 2).cut(launch);
    slice(outermost, extent / 2, extent - extent / 2).cut(launch);
  } else {
    IterationSpace flatter = *this;
    flatter.axes_.pop_back();
    flatter.cut(launch);
  }
}

void IterationSpace::launch_rows(std::size_t items_in_row, Launch launch) const {
  ThreadMap map{.origin = origin_};
  for (const Axis& axis : axes_) {
    map.steps[map.rank++] = {Divisor(static_cast<std::uint32_t>(axis.extent)), stride_of(axis)};
  }
  const std::size_t most_rows = std::min(row_table_ != 0 ? rows_.size() : ThreadMap::most_rows,
                                         ThreadMap::most_items / items_in_row);
  for (std::size_t first = 0; first < rows_.size(); first += most_rows) {
    const auto rows = rows_.subspan(first, std::min(most_rows, rows_.size() - first));
    if (row_table_ != 0) {
      map.row_table = row_table_ + first * sizeof(Row);
    } else {
      std::ranges::copy(rows, map.rows.begin());
    }
    map.items = static_cast<std::uint32_t>(rows.size() * items_in_row);
    launch(map);
  }
}

}  // namespace ferry::cuda
