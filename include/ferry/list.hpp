#pragma once

#include <initializer_list>
#include <ranges>
#include <span>

#pragma GCC visibility push(default)

namespace ferry {

/// The type of a parameter that accepts a braced list, a vector, an array or a span. It only refers
/// to the caller's elements, so do not store one.
template <class T>
struct List : std::span<const T> {
  /// Makes an empty list.
  List() noexcept = default;
  /// Refers to the elements of a braced list.
  List(std::initializer_list<T> items) noexcept : std::span<const T>(items) {}
  /// Refers to the elements of any contiguous range.
  template <std::ranges::contiguous_range Range>
    requires std::same_as<std::ranges::range_value_t<Range>, T>
  List(const Range& items) noexcept : std::span<const T>(items) {}
};

}  // namespace ferry

#pragma GCC visibility pop
