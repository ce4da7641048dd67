#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace ferry::detail {

/// An http or https URL, in parts that are percent-encoded as they are sent.
struct Url {
  /// Empty if it is malformed, or has another scheme. A fragment is dropped.
  static std::optional<Url> parse(const std::string& text);
  /// The same for the value of `variable`, with no "/" at its end, so that paths can be added.
  /// Throws `InvalidArgument`.
  static Url parse_endpoint(const std::string& text, const char* variable);

  [[nodiscard]] bool is_https() const noexcept { return origin.starts_with("https:"); }
  /// What is requested. It has no user and no password.
  [[nodiscard]] std::string text() const;
  /// With `more`, which is plain text, added to its path.
  [[nodiscard]] Url with_suffix(std::string_view more) const;

  std::string origin;  ///< Such as "https://host:8443". Only this and the path are safe to show.
  std::string path;
  std::string query;
  std::string user;
  std::string password;
};

/// Whether it has only letters, digits and "-._", and does not start with a dot. Such a name is
/// safe in a host's name, in a URL's path and in a local one.
bool is_plain_name(std::string_view name) noexcept;

/// Percent-encodes all but letters, digits and "-._~".
std::string url_escape(std::string_view text);
/// The same, but leaves each "/".
std::string url_escape_path(std::string_view path);
std::string url_unescape(std::string_view text);

}  // namespace ferry::detail
