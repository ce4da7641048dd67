#include "base/text.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <locale>
#include <optional>
#include <sstream>

namespace ferry {
namespace {

constexpr char32_t replacement = 0xFFFD;

struct Character {
  char32_t code;
  std::size_t length;
};

/// Decodes the first character of `text`, or returns nothing if it is not well-formed UTF-8.
std::optional<Character> decode(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  const auto length = static_cast<std::size_t>(std::countl_one(lead));
  if (length == 0) return Character{lead, 1};
  if (length == 1 || length > 4 || length > text.size()) return std::nullopt;

  char32_t code = lead & (0x7FU >> length);
  for (const char c : text.substr(1, length - 1)) {
    const auto byte = static_cast<unsigned char>(c);
    if ((byte & 0xC0U) != 0x80U) return std::nullopt;
    code = code << 6U | (byte & 0x3FU);
  }
  constexpr std::array<char32_t, 5> smallest{0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = code >= 0xD800 && code <= 0xDFFF;
  if (code < smallest[length] || code > 0x10FFFF || surrogate) return std::nullopt;
  return Character{code, length};
}

/// True for control characters, line separators and direction overrides.
bool is_unsafe_to_print(char32_t code) {
  return code < 0x20 || (code >= 0x7F && code <= 0x9F) || (code >= 0x2028 && code <= 0x202E) ||
         (code >= 0x2066 && code <= 0x2069);
}

void append_escape(std::string& out, char kind, unsigned digits, char32_t code) {
  out += {'\\', kind};
  while (digits-- > 0) out += "0123456789abcdef"[(code >> (4 * digits)) & 0xFU];
}

}  // namespace

std::string printable(std::string_view text) {
  std::string out;
  out.reserve(text.size());
  while (!text.empty()) {
    const std::optional<Character> character = decode(text);
    const std::size_t length = character ? character->length : 1;
    if (character && !is_unsafe_to_print(character->code)) {
      out += text.substr(0, length);
    } else if (length == 1) {
      append_escape(out, 'x', 2, static_cast<unsigned char>(text.front()));
    } else {
      append_escape(out, 'u', 4, character->code);
    }
    text.remove_prefix(length);
  }
  return out;
}

namespace detail {

std::string concat_pieces(std::initializer_list<Piece> pieces) {
  std::ostringstream out;
  // Otherwise a lack of memory would silently cut the text short.
  out.exceptions(std::ios::badbit);
  out.imbue(std::locale::classic());
  for (const Piece& piece : pieces) piece.print(out);
  return std::move(out).str();
}

std::string quote(std::string_view text) {
  constexpr std::size_t longest = 300;
  return concat('"', printable(text.substr(0, longest)), text.size() > longest ? "...\"" : "\"");
}

std::string some_of(std::span<const std::string> names) {
  constexpr std::size_t most = 8;
  std::string text;
  for (std::size_t i = 0; i < std::min(most, names.size()); ++i) {
    text += (i > 0 ? ", " : "") + quote(names[i]);
  }
  return names.size() > most ? concat(text, " and ", names.size() - most, " more") : text;
}

std::string json_string(std::string_view text) {
  std::string out = "\"";
  while (!text.empty()) {
    const Character character = decode(text).value_or(Character{replacement, 1});
    if (character.code == replacement || is_unsafe_to_print(character.code)) {
      append_escape(out, 'u', 4, character.code);
    } else {
      if (character.code == '"' || character.code == '\\') out += '\\';
      out += text.substr(0, character.length);
    }
    text.remove_prefix(character.length);
  }
  return out + '"';
}

bool is_utf8(std::string_view text) noexcept {
  while (!text.empty()) {
    const std::optional<Character> character = decode(text);
    if (!character) return false;
    text.remove_prefix(character->length);
  }
  return true;
}

std::string_view trimmed(std::string_view text) noexcept {
  constexpr std::string_view blanks = " \t\r\n";
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(blanks)));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

std::pair<std::string_view, std::string_view> split_at(std::string_view text,
                                                       char separator) noexcept {
  const std::size_t at = text.find(separator);
  if (at == std::string_view::npos) return {text, {}};
  return {text.substr(0, at), text.substr(at + 1)};
}

std::string trimmed_lower_case(std::string_view text) {
  std::string lower(trimmed(text));
  for (char& c : lower) c = std::tolower(c, std::locale::classic());
  return lower;
}

std::string hex(std::uint64_t number) {
  std::array<char, 16> digits{};
  return "0x" +
         std::string(digits.begin(), std::to_chars(digits.begin(), digits.end(), number, 16).ptr);
}

std::string list(std::span<const std::int64_t> numbers) {
  std::string out = "[";
  for (const std::int64_t number : numbers) {
    if (out.size() > 1) out += ", ";
    out += std::to_string(number);
  }
  return out + ']';
}

std::string tensor_type(DType dtype, const Shape& shape) { return concat(dtype, shape); }

}  // namespace detail
}  // namespace ferry
