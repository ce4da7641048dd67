#pragma once

#include <string>
#include <string_view>
#include <utility>

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "formats/header.hpp"

/// Helpers that work on a whole JSON text, as Python's `json` writes it.
namespace ferry::detail {

/// Replaces every occurrence of `word` that is outside the strings of a JSON text.
inline void replace_word(std::string& json, std::string_view word, std::string_view replacement) {
  if (json.find(word) == std::string::npos) return;
  std::string replaced;
  std::size_t copied = 0;
  bool in_string = false;
  for (std::size_t at = 0; at < json.size(); ++at) {
    if (json[at] == '\\') {
      ++at;
    } else if (json[at] == '"') {
      in_string = !in_string;
    } else if (!in_string && at >= copied && json.compare(at, word.size(), word) == 0) {
      replaced.append(json, copied, at - copied).append(replacement);
      copied = at + word.size();
    }
  }
  json = replaced.append(json, copied);
}

/// Python's `json` writes these words for floats that are not finite. Each becomes a number of the
/// same length, so that errors still give the right position.
inline void replace_non_finite_numbers(std::string& json) {
  for (const std::string_view word : {"NaN", "Infinity"}) {
    replace_word(json, word, std::string(word.size(), '9'));
  }
}

/// Parses a JSON object into a tree. Throws `BadFormat` if it is invalid or nests too deeply.
template <class Json>
Json parse_json_object(const std::string& text) {
  const auto limit_depth = [](int depth, typename Json::parse_event_t /*event*/, Json& /*value*/) {
    if (std::cmp_less_equal(depth, deepest_nesting)) return true;
    fail(ErrorCode::BadFormat, "it nests deeper than the limit of ", deepest_nesting);
  };
  Json contents = Json::parse(text, limit_depth, false);
  if (!contents.is_object()) fail(ErrorCode::BadFormat, "it is not a valid JSON object");
  return contents;
}

}  // namespace ferry::detail
