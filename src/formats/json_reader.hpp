#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "formats/header.hpp"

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

/// A base class for readers that handle JSON event by event, without building a tree. That lets
/// them see duplicate keys, and stop at the first value that is too deep or too long.
class JsonReader : public nlohmann::json::json_sax_t {
 public:
  /// `subject` names the text in error messages.
  explicit JsonReader(const char* subject) noexcept : subject_(subject) {}

  /// Throws `BadFormat`.
  void parse(std::string_view json) {
    // The parser would take a zero byte for the end, and ignore what follows it.
    if (const std::size_t zero = json.find('\0'); zero != std::string_view::npos) {
      fail(ErrorCode::BadFormat, subject_, " is not valid JSON: it has zeros at its byte ", zero);
    }
    nlohmann::json::sax_parse(json, this);
  }

  bool null() override { return skip("null"); }
  bool boolean(bool /*value*/) override { return skip("a boolean"); }
  bool number_integer(std::int64_t value) override { return skip(std::to_string(value)); }
  bool number_unsigned(std::uint64_t value) override { return skip(std::to_string(value)); }
  bool number_float(double /*value*/, const std::string& text) override {
    return skip(quote(text));
  }
  bool binary(binary_t& /*value*/) override { return skip("binary data"); }

  bool end_object() override { return ascend(); }
  bool end_array() override { return ascend(); }

  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const nlohmann::json::exception& error) override {
    // Keep the parser's reason, without the position before it or the quoted input after it.
    std::string_view reason = error.what();
    reason = reason.substr(0, std::min<std::size_t>(reason.find("; last read"), 300));
    if (const std::size_t dash = reason.find(" - "); dash != std::string_view::npos) {
      reason.remove_prefix(dash + 3);
    }
    fail(ErrorCode::BadFormat, subject_, " is not valid JSON at its byte ", position, ": ",
         printable(reason));
  }

 protected:
  /// Called for a value that the reader has no use for, which `found` describes. Returns true if
  /// the format allows any value there, and otherwise throws.
  virtual bool skip(const std::string& found) const = 0;

  /// The number of open objects and lists. `start_object` and `start_array` must call `descend`.
  [[nodiscard]] std::size_t depth() const noexcept { return depth_; }
  bool descend() {
    if (++depth_ <= deepest_nesting) return true;
    fail(ErrorCode::BadFormat, subject_, " nests deeper than the limit of ", deepest_nesting);
  }

 private:
  bool ascend() noexcept {
    --depth_;
    return true;
  }

  const char* subject_;
  std::size_t depth_ = 0;
};

}  // namespace ferry::detail
