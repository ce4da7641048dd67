#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include <ferry/detail/layout.hpp>

/// Arithmetic on layouts. A function that takes an `operation` checks its arguments, and names the
/// operation in its errors.
namespace ferry::detail {

Layout row_major(const Shape& shape);

bool is_row_major(const Layout& layout) noexcept;

/// The lowest position in a layout, and the one after the highest.
struct Bounds {
  std::int64_t begin;
  std::int64_t end;
};

/// An empty layout has empty bounds at its origin. Throws `OutOfRange` on overflow.
Bounds bounds(const char* operation, const Layout& layout);

/// Returns the index of an axis. Negative axes count from the end.
std::size_t resolve_axis(const char* operation, const Shape& shape, std::int64_t axis);

Layout permute(const char* operation, const Layout& layout, std::span<const std::int64_t> axes);

/// Slices one axis as NumPy's `start:stop:step` does.
Layout slice(const char* operation, const Layout& layout, std::int64_t axis,
             std::optional<std::int64_t> start, std::optional<std::int64_t> stop,
             std::int64_t step);

/// Returns a layout of the same elements in the same order under `shape`, or nothing if strides
/// cannot express that. `shape` must have as many elements as the layout.
std::optional<Layout> reshape(const Layout& layout, const Shape& shape);

/// Whether two elements share a position.
bool overlaps_itself(const Layout& layout);

}  // namespace ferry::detail
