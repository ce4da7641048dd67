#pragma once

#include <concepts>
#include <iosfwd>
#include <string>
#include <string_view>
#include <type_traits>

#pragma GCC visibility push(default)

namespace ferry {

/// Prints any value of this library as its `to_string` does. Printing never blocks, and never
/// throws for failed work.
template <class T, class Traits>
  requires(std::is_class_v<T> || std::is_enum_v<T>) && requires(const T& value) {
    { to_string(value) } -> std::same_as<std::string>;
  }
/// Prints any value of this library as its `to_string` does. Printing never blocks, and does not
/// throw the error of work that has failed.
std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& out,
                                             const T& value) {
  return out << to_string(value);
}

/// Returns text from a file in a form that is safe to show on a terminal: control characters,
/// direction overrides and bytes that are not UTF-8 become escapes such as `\x1b` and `\u202e`.
[[nodiscard]] std::string printable(std::string_view text);

}  // namespace ferry

#pragma GCC visibility pop
