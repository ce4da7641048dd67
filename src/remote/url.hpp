#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace ferry::detail {

/// An http or https URL, in parts that are percent-encoded as they are sent.
struct Url {
  /// Empty if it is malformed, or has another scheme. A fragment is dropped.
  static std::optional<Url> parse(const std::string& text);
  /// Parses the value of `variable`, and removes any trailing "/" so that paths can be appended.
  /// Throws `InvalidArgument`.
  static Url parse_endpoint(const std::string& text, const char* variable);

  [[nodiscard]] bool is_https() const noexcept { return origin.starts_with("https:"); }
  /// The URL to request, without the user and the password.
  [[nodiscard]] std::string text() const;
  /// Returns a copy with `more` percent-encoded and appended to the path.
  [[nodiscard]] Url with_suffix(std::string_view more) const;

  std::string origin;  ///< Such as "https://host:8443". Only this and the path are safe to show.
  std::string path;
  std::string query;
  std::string user;
  std::string password;
};

/// Whether `name` has only letters, digits and "-._", and does not start with a dot. Such a name is
/// safe in a host name, in a URL's path and in a local path.
bool is_plain_name(std::string_view name) noexcept;

/// Percent-encodes all but letters, digits and "-._~".
std::string url_escape(std::string_view text);
/// Like `url_escape`, but keeps each "/".
std::string url_escape_path(std::string_view path);
std::string url_unescape(std::string_view text);

}  // namespace ferry::detail
