#include "remote/hub_location.hpp"

#include <utility>

#include "base/error.hpp"
#include "remote/url.hpp"

namespace ferry::detail {
namespace {

/// Takes a revision off the front of "REVISION[/PATH]". The Hub's own references have three parts,
/// and in any other name a "/" is written "%2F".
std::string take_revision(std::string_view& text) {
  const int parts = text.starts_with("refs/pr/") || text.starts_with("refs/convert/") ? 3 : 1;
  std::string revision;
  for (int i = 0; i < parts; ++i) {
    const auto [part, rest] = split_at(text, '/');
    revision += concat(i > 0 ? "/" : "", url_unescape(part));
    text = rest;
  }
  return revision;
}

/// Whether `path` cannot escape its folder. Revisions and paths become part of URLs, and of paths
/// in the cache.
bool stays_within(std::string_view path) {
  const std::string enclosed = concat('/', path, '/');
  return !path.starts_with('/') && enclosed.find("/../") == std::string::npos &&
         path.find('\0') == std::string_view::npos;
}

}  // namespace

HubLocation HubLocation::parse(std::string_view text, const std::string& revision) {
  const auto [owner, after_owner] = split_at(text, '/');
  const bool has_revision = split_at(after_owner, '/').first.find('@') != std::string_view::npos;
  auto [name, rest] = split_at(after_owner, has_revision ? '@' : '/');
  HubLocation location{std::string(owner), std::string(name), revision.empty() ? "main" : revision,
                       ""};
  if (has_revision) location.revision = take_revision(rest);
  location.path = rest;

  if (!is_plain_name(owner) || !is_plain_name(name) || location.revision.empty() ||
      !stays_within(location.revision) || !stays_within(location.path)) {
    fail(ErrorCode::InvalidArgument, "expected hf://OWNER/NAME[@REVISION][/PATH]");
  }
  if (!revision.empty() && revision != location.revision) {
    fail(ErrorCode::InvalidArgument, "it names the revision ", quote(location.revision),
         ", but the options name ", quote(revision));
  }
  return location;
}

bool is_commit(std::string_view revision) noexcept {
  return revision.size() == 40 &&
         revision.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

}  // namespace ferry::detail
