#pragma once

#include <charconv>
#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <ostream>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include <ferry/dtype.hpp>
#include <ferry/shape.hpp>
#include <ferry/text.hpp>

namespace ferry::detail {

/// A reference to anything printable. Erasing the type keeps the code for building a message out
/// of the fast paths that check for errors.
class Piece {
 public:
  template <class T>
  Piece(const T& value) noexcept
      : value_(&value), print_([](std::ostream& out, const void* erased) {
          using ferry::operator<<;
          out << *static_cast<const T*>(erased);
        }) {}
  Piece(const char* text) noexcept
      : value_(text), print_([](std::ostream& out, const void* erased) {
          out << static_cast<const char*>(erased);
        }) {}

  void print(std::ostream& out) const { print_(out, value_); }

 private:
  const void* value_;
  void (*print_)(std::ostream&, const void*);
};

std::string concat_pieces(std::initializer_list<Piece> pieces);

/// The arguments printed one after another, whatever the global locale is.
template <class... Pieces>
std::string concat(const Pieces&... pieces) {
  return concat_pieces({pieces...});
}

/// Returns the name of an enumerator, given all the names in order.
template <class Enum>
std::string name_of(Enum value, std::initializer_list<const char*> names) {
  const auto index = static_cast<std::size_t>(value);
  return index < names.size() ? std::data(names)[index] : concat("unknown (", index, ')');
}

/// Returns a user's text in quotes, safe to print and cut to a length that fits a message.
std::string quote(std::string_view text);

/// Lists the first few names in quotes, and says how many more there are.
std::string some_of(std::span<const std::string> names);

/// Returns `text` as a JSON string that is also safe to print. Bytes that are not UTF-8 become
/// U+FFFD.
std::string json_string(std::string_view text);

bool is_utf8(std::string_view text) noexcept;

/// Removes blanks and line ends from both ends.
std::string_view trimmed(std::string_view text) noexcept;

/// Returns the text before and after the first `separator`. With no separator, the second part is
/// empty.
std::pair<std::string_view, std::string_view> split_at(std::string_view text,
                                                       char separator) noexcept;

/// Returns `trimmed(text)` with its ASCII letters in lower case.
std::string trimmed_lower_case(std::string_view text);

/// Parses decimal digits. Returns nothing if the text has any other character, or the number does
/// not fit.
template <std::integral Number = std::size_t>
std::optional<Number> whole_number(std::string_view digits) noexcept {
  Number value = 0;
  const char* const last = std::to_address(digits.end());
  const auto [end, error] = std::from_chars(std::to_address(digits.begin()), last, value);
  if (error != std::errc() || end != last || digits.starts_with('-')) return std::nullopt;
  return value;
}

/// Formats as in "0x7f00".
std::string hex(std::uint64_t number);

/// Formats as in "[1, -2, 3]".
std::string list(std::span<const std::int64_t> numbers);

/// Formats as in "f32[4, 8]".
std::string tensor_type(DType dtype, const Shape& shape);

}  // namespace ferry::detail
