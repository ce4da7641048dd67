#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "formats/header.hpp"

namespace ferry::detail {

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
