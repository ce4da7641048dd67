#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "formats/header.hpp"

namespace ferry::detail {

/// Python's `json` writes these words for floats that are not finite. Each becomes a number of the
/// same length, so that errors still give the right position.
inline void replace_non_finite_numbers(std::string& json) {
  bool in_string = false;
  for (std::size_t at = 0; at < json.size(); ++at) {
    if (json[at] == '"') in_string = !in_string;
    if (json[at] == '\\') ++at;
    if (in_string) continue;
    for (const std::string_view word : {"NaN", "Infinity"}) {
      if (json[at] == word[0] && json.compare(at, word.size(), word) == 0) {
        json.replace(at, word.size(), word.size(), '9');
      }
    }
  }
}

/// A base for what takes JSON as the parser goes, with no tree. That is how it sees duplicate keys,
/// and stops at the first thing that is too deep or too long.
class JsonReader : public nlohmann::json::json_sax_t {
 public:
  /// `subject` is what messages call the text.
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
    // The parser's words, without its own position before them or the file's text after.
    std::string_view reason = error.what();
    reason = reason.substr(0, std::min<std::size_t>(reason.find("; last read"), 300));
    if (const std::size_t dash = reason.find(" - "); dash != std::string_view::npos) {
      reason.remove_prefix(dash + 3);
    }
    fail(ErrorCode::BadFormat, subject_, " is not valid JSON at its byte ", position, ": ",
         printable(reason));
  }

 protected:
  /// Passes over a value that the format leaves open, and refuses any other.
  virtual bool skip(const std::string& found) const = 0;

  /// How many objects and lists are open. Whatever opens one calls `descend`.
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
