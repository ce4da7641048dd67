#include "remote/url.hpp"

#include "base/error.hpp"
#include "remote/curl.hpp"

namespace ferry::detail {

std::optional<Url> Url::parse(const std::string& text) {
  using enum curl::UrlPart;
  const curl::Api& api = curl::api();
  const curl::Owned<curl::UrlParser> parser = curl::own(api.url());
  constexpr unsigned as_typed = curl::url_allow_space | curl::url_encode | curl::url_path_as_is;
  if (text.find('\0') != std::string::npos ||
      api.url_set(parser.get(), Whole, text.c_str(), as_typed) != 0) {
    return std::nullopt;
  }
  const auto part = [&](curl::UrlPart which) {
    char* found = nullptr;
    const bool is_there = api.url_get(parser.get(), which, &found, curl::url_no_default_port) == 0;
    return is_there ? std::string(curl::own(found).get()) : std::string();
  };
  const std::string scheme = part(Scheme);
  if (scheme != "http" && scheme != "https") return std::nullopt;
  const std::string port = part(Port);
  return Url{concat(scheme, "://", trimmed_lower_case(part(Host)), port.empty() ? "" : ":", port),
             part(Path), part(Query), part(User), part(Password)};
}

Url Url::parse_endpoint(const std::string& text, const char* variable) {
  std::optional<Url> url = parse(text);
  if (!url || !url->query.empty() || !url->user.empty()) {
    fail(ErrorCode::InvalidArgument, variable,
         " must be a URL such as https://host:9000, with no user and no query");
  }
  url->path.erase(url->path.find_last_not_of('/') + 1);
  return std::move(*url);
}

std::string Url::text() const { return concat(origin, path, query.empty() ? "" : "?", query); }

Url Url::with_suffix(std::string_view more) const {
  Url longer = *this;
  longer.path += url_escape_path(more);
  return longer;
}

bool is_plain_name(std::string_view name) noexcept {
  constexpr std::string_view allowed =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._";
  return !name.empty() && !name.starts_with('.') &&
         name.find_first_not_of(allowed) == std::string_view::npos;
}

// Empty text is a special case, because libcurl takes a size of 0 to mean a zero-terminated string.
std::string url_escape(std::string_view text) {
  if (text.empty()) return {};
  return curl::own(curl::api().easy_escape(nullptr, text.data(), static_cast<int>(text.size())))
      .get();
}

std::string url_escape_path(std::string_view path) {
  std::string escaped;
  for (std::size_t slash = 0; (slash = path.find('/')) != std::string_view::npos;) {
    escaped += url_escape(path.substr(0, slash)) + '/';
    path.remove_prefix(slash + 1);
  }
  return escaped + url_escape(path);
}

std::string url_unescape(std::string_view text) {
  if (text.empty()) return {};
  int size = 0;
  const curl::Owned<char> plain = curl::own(
      curl::api().easy_unescape(nullptr, text.data(), static_cast<int>(text.size()), &size));
  return {plain.get(), static_cast<std::size_t>(size)};
}

}  // namespace ferry::detail
