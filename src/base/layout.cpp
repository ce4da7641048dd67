#include "base/layout.hpp"

#include <algorithm>
#include <bitset>
#include <cstdlib>
#include <vector>

#include "base/checked.hpp"

namespace ferry::detail {
namespace {

struct Dimension {
  std::int64_t extent;
  std::int64_t stride;
};

using Dimensions = SmallVector<Dimension, 4>;

/// Returns the dimensions that have more than one element, innermost first, with contiguous
/// neighbours merged.
Dimensions merged_dimensions(const Layout& layout) {
  Dimensions merged;
  for (std::size_t axis = layout.shape.rank(); axis-- > 0;) {
    const Dimension next{layout.shape[axis], layout.strides[axis]};
    if (next.extent == 1) continue;
    if (!merged.empty() && merged.back().extent * merged.back().stride == next.stride) {
      merged.back().extent *= next.extent;
    } else {
      merged.push_back(next);
    }
  }
  return merged;
}

/// Whether two elements share a position. This visits every element, so it is only for interleaved
/// strides that no quick rule decides.
bool visits_twice(std::span<const Dimension> dimensions, std::int64_t span) {
  std::vector<bool> seen(as_size(span));
  std::vector<std::int64_t> index(dimensions.size());
  for (std::int64_t position = 0;;) {
    if (seen[as_size(position)]) return true;
    seen[as_size(position)] = true;
    std::size_t d = 0;
    for (; d < dimensions.size() && ++index[d] == dimensions[d].extent; ++d) {
      position -= (dimensions[d].extent - 1) * dimensions[d].stride;
      index[d] = 0;
    }
    if (d == dimensions.size()) return false;
    position += dimensions[d].stride;
  }
}

}  // namespace

Layout row_major(const Shape& shape) {
  Layout layout{shape, Strides(shape.extents())};
  std::int64_t stride = 1;
  for (std::size_t axis = shape.rank(); axis-- > 0;) {
    stride *= std::max<std::int64_t>(std::exchange(layout.strides[axis], stride), 1);
  }
  return layout;
}

bool is_row_major(const Layout& layout) noexcept {
  if (layout.shape.elements() == 0) return true;
  std::int64_t stride = 1;
  for (std::size_t axis = layout.shape.rank(); axis-- > 0;) {
    const std::int64_t extent = layout.shape.extents()[axis];
    if (extent != 1 && layout.strides[axis] != stride) return false;
    stride *= extent;
  }
  return true;
}

Bounds bounds(const char* operation, const Layout& layout) {
  if (layout.shape.elements() == 0) return {layout.origin, layout.origin};
  Bounds result{layout.origin, checked_add(operation, layout.origin, 1)};
  for (std::size_t axis = 0; axis < layout.shape.rank(); ++axis) {
    const std::int64_t reach = checked_mul(operation, layout.shape[axis] - 1, layout.strides[axis]);
    std::int64_t& side = reach < 0 ? result.begin : result.end;
    side = checked_add(operation, side, reach);
  }
  return result;
}

std::size_t resolve_axis(const char* operation, const Shape& shape, std::int64_t axis) {
  const std::int64_t rank = as_signed(shape.rank());
  if (axis < -rank || axis >= rank) {
    fail(ErrorCode::OutOfRange, operation, ": shape ", shape, " has no axis ", axis);
  }
  return as_size(axis < 0 ? axis + rank : axis);
}

Layout permute(const char* operation, const Layout& layout, std::span<const std::int64_t> axes) {
  Strides extents;
  Strides strides;
  std::bitset<Shape::max_rank> used;
  for (const std::int64_t given : axes) {
    const std::size_t axis = resolve_axis(operation, layout.shape, given);
    used.set(axis);
    extents.push_back(layout.shape[axis]);
    strides.push_back(layout.strides[axis]);
  }
  if (axes.size() != layout.shape.rank() || used.count() != axes.size()) {
    fail(ErrorCode::InvalidArgument, operation, ": ", list(axes), " does not name each axis of ",
         layout.shape, " once");
  }
  return {Shape(extents), std::move(strides), layout.origin};
}

Layout slice(const char* operation, const Layout& layout, std::int64_t axis,
             std::optional<std::int64_t> start, std::optional<std::int64_t> stop,
             std::int64_t step) {
  const std::size_t at = resolve_axis(operation, layout.shape, axis);
  if (step == 0) fail(ErrorCode::InvalidArgument, operation, ": the step is 0");

  const std::int64_t extent = layout.shape[at];
  const std::int64_t lowest = step > 0 ? 0 : -1;
  const std::int64_t highest = extent + lowest;
  const auto resolve = [&](std::optional<std::int64_t> position, std::int64_t open) {
    if (!position) return open;
    return std::clamp(*position < 0 ? *position + extent : *position, lowest, highest);
  };
  const std::int64_t first = resolve(start, step > 0 ? lowest : highest);
  const std::int64_t distance = resolve(stop, step > 0 ? highest : lowest) - first;
  const bool forwards = distance > 0;

  Strides extents(layout.shape.extents());
  extents[at] =
      distance == 0 || forwards != (step > 0) ? 0 : (distance + (forwards ? -1 : 1)) / step + 1;
  Layout result{Shape(extents), layout.strides, layout.origin};
  if (result.shape.elements() == 0) return result;
  // The new origin and stride stay within the layout's bounds, so neither overflows.
  result.origin += first * layout.strides[at];
  if (extents[at] > 1) result.strides[at] *= step;
  return result;
}

std::optional<Layout> reshape(const Layout& layout, const Shape& shape) {
  Layout result = row_major(shape);
  result.origin = layout.origin;
  if (shape.elements() == 0) return result;

  // Each new axis, from the innermost, must divide what is left of one merged dimension.
  Dimensions dimensions = merged_dimensions(layout);
  Dimension* left = dimensions.begin();
  for (std::size_t axis = shape.rank(); axis-- > 0;) {
    if (shape[axis] == 1) continue;
    if (left->extent % shape[axis] != 0) return std::nullopt;
    result.strides[axis] = left->stride;
    left->stride *= shape[axis];
    left->extent /= shape[axis];
    if (left->extent == 1) ++left;
  }
  return result;
}

bool overlaps_itself(const Layout& layout) {
  if (is_row_major(layout)) return false;
  Dimensions dimensions = merged_dimensions(layout);
  for (Dimension& dimension : dimensions) dimension.stride = std::abs(dimension.stride);
  std::ranges::sort(dimensions, {}, &Dimension::stride);

  bool nested = true;  // Whether each stride steps over all the dimensions inside it.
  std::int64_t span = 1;
  for (const Dimension& dimension : dimensions) {
    nested = nested && dimension.stride >= span;
    span += (dimension.extent - 1) * dimension.stride;
  }
  if (nested) return false;
  return layout.shape.elements() > as_size(span) || visits_twice(dimensions, span);
}

}  // namespace ferry::detail
