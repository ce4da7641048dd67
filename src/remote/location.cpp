#include "remote/location.hpp"

#include <algorithm>
#include <utility>

#include "io/file.hpp"
#include "remote/hub_cache.hpp"
#include "remote/hub_file_system.hpp"
#include "remote/s3_file_system.hpp"
#include "remote/web_file_system.hpp"

namespace ferry {
namespace detail {
namespace {

struct SplitUrl {
  std::string scheme;  ///< In lower case. Empty if the text is not a supported URL.
  std::string_view rest;
};

/// Accepts a single "/" after the scheme, because Python's `Path` and `lexically_normal` leave only
/// one.
SplitUrl split_url(std::string_view text) {
  auto [written, rest] = split_at(text, ':');
  std::string scheme = trimmed_lower_case(written);
  const bool is_known = scheme == "http" || scheme == "https" || scheme == "hf" || scheme == "s3";
  if (!is_known || scheme.size() != written.size() || !rest.starts_with('/')) return {};
  rest.remove_prefix(rest.starts_with("//") ? 2 : 1);
  return {std::move(scheme), rest};
}

/// Formats a possibly malformed URL for a message. It drops the query, and anything before an "@",
/// which might be a password.
std::string without_secrets(const SplitUrl& url) {
  std::string_view rest = url.rest;
  const std::size_t query = rest.find_first_of("?#");
  if (const std::size_t at = rest.rfind('@'); at != std::string_view::npos && url.scheme != "hf") {
    rest = at < query ? rest.substr(at + 1) : "...";
  }
  return concat(url.scheme, "://", rest.substr(0, rest.find_first_of("?#")));
}

Location on_server(std::shared_ptr<RemoteFileSystem> files, std::string revision) {
  std::filesystem::path root = files->root();
  return {std::move(files), std::move(root), std::move(revision)};
}

}  // namespace

Location Location::resolve(const std::filesystem::path& url, const OpenOptions& options) {
  const SplitUrl given = split_url(url.native());
  return call_storage(without_secrets(given), [&]() -> Location {
    if (given.scheme == "s3") return on_server(make_s3_file_system(given.rest), options.revision);
    if (given.scheme == "hf") {
      const HubLocation location = HubLocation::parse(given.rest, options.revision);
      if (hub_is_offline()) return {nullptr, find_in_hub_cache(location), ""};
      return on_server(make_hub_file_system(location, options.stop), "");
    }
    // libcurl would skip a third "/", and take the first part of the path for the host.
    const std::optional<Url> parsed = given.rest.starts_with('/')
                                          ? std::nullopt
                                          : Url::parse(concat(given.scheme, "://", given.rest));
    if (!parsed) fail(ErrorCode::InvalidArgument, "not a valid URL");
    return on_server(make_web_file_system(*parsed, options.variant), options.revision);
  });
}

bool has_scheme(const std::filesystem::path& path) {
  const std::string& text = path.native();
  const std::size_t end = text.find("://");
  return is_url(path) || (end != std::string::npos && end > 0 && text.find('/') > end);
}

void refuse_scheme(const std::filesystem::path& url) {
  fail(ErrorCode::Unsupported, printable(split_at(url.native(), ':').first),
       ":// is not one of http, https, hf and s3; other schemes open from Python, through fsspec");
}

}  // namespace detail

bool is_url(const std::filesystem::path& location) {
  return !detail::split_url(location.native()).scheme.empty();
}

}  // namespace ferry
