#pragma once

#include <concepts>
#include <initializer_list>
#include <ranges>
#include <string>
#include <utility>
#include <vector>

#include <ferry/buffer_view.hpp>

#pragma GCC visibility push(default)

namespace ferry {

/// A list of tensors with their names. As a parameter, it accepts a braced list, a map or any other
/// range of pairs, whose values are views, buffers or arrays.
struct NamedViews : std::vector<std::pair<std::string, BufferView>> {
  /// Makes an empty list.
  NamedViews() noexcept = default;
  /// Makes a list from braced pairs, such as `{{"weight", view}}`.
  NamedViews(std::initializer_list<value_type> views) : vector(views) {}
  /// Makes a list from a range of pairs, such as the result of `Checkpoint::load`.
  template <std::ranges::input_range Range>
    requires std::constructible_from<value_type, std::ranges::range_reference_t<const Range>>
  NamedViews(const Range& views) {
    for (const auto& named : views) emplace_back(named);
  }
};

/// Describes the views as text, without blocking.
[[nodiscard]] std::string to_string(const NamedViews& views);

}  // namespace ferry

#pragma GCC visibility pop
