#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <ranges>
#include <span>
#include <string>

#include <ferry/detail/small_vector.hpp>
#include <ferry/dtype.hpp>

#pragma GCC visibility push(default)

namespace ferry {

/// The extents of a tensor, outermost first. A shape of rank 0 has one element.
class Shape {
 public:
  /// The largest number of axes that a shape can have.
  static constexpr std::size_t max_rank = 64;

  /// One extent in a braced list. It accepts any integer type, so that `{values.size(), 3}` is a
  /// shape.
  struct Extent {
    /// Converts an integer of any type.
    template <std::integral T>
    constexpr Extent(T extent) noexcept : value(static_cast<std::int64_t>(extent)) {}
    std::int64_t value;  ///< The extent.
  };

  /// Makes the shape of rank 0.
  Shape() noexcept = default;

  /// Makes a shape from a braced list. Throws `InvalidArgument` for a negative extent or a rank
  /// above `max_rank`, and `OutOfRange` if the number of elements does not fit in 63 bits.
  Shape(std::initializer_list<Extent> extents) { assign(extents); }
  /// Makes a shape from any range of integers, with the same checks.
  template <std::ranges::input_range Range>
    requires std::integral<std::ranges::range_value_t<Range>>
  Shape(const Range& extents) {
    assign(extents);
  }

  /// Returns the number of axes.
  [[nodiscard]] std::size_t rank() const noexcept { return extents_.size(); }
  /// Returns the number of elements, which is the product of the extents.
  [[nodiscard]] std::size_t elements() const noexcept;
  /// Returns the extents, which stay valid as long as this shape is unchanged.
  [[nodiscard]] std::span<const std::int64_t> extents() const noexcept { return extents_; }
  /// Returns the extent of one axis. Throws `OutOfRange` if there is no such axis.
  [[nodiscard]] std::int64_t operator[](std::size_t axis) const;
  /// Returns an iterator to the outermost extent.
  [[nodiscard]] const std::int64_t* begin() const noexcept { return extents_.begin(); }
  /// Returns an iterator past the innermost extent.
  [[nodiscard]] const std::int64_t* end() const noexcept { return extents_.end(); }

  friend bool operator==(const Shape&, const Shape&) = default;

 private:
  void assign(const auto& extents) {
    for (const Extent extent : extents) extents_.push_back(extent.value);
    check();
  }
  void check() const;

  detail::SmallVector<std::int64_t, 4> extents_;
};

/// Returns the size in bytes of a contiguous tensor. Throws `OutOfRange` on overflow, and
/// `InvalidArgument` if packed elements do not fill a whole number of bytes.
[[nodiscard]] std::size_t byte_size(const Shape& shape, DType dtype);

/// Returns the extents in brackets, such as "[4, 8]".
[[nodiscard]] std::string to_string(const Shape& shape);

}  // namespace ferry

#pragma GCC visibility pop
