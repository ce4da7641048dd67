#include "remote/s3_file_system.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <utility>

#include "base/environment.hpp"
#include "remote/http_source.hpp"
#include "remote/s3_config.hpp"

namespace ferry::detail {
namespace {

/// The limits on the listing of one folder. S3 puts up to 1,000 names on a page.
constexpr std::size_t most_listing_pages = 100;
constexpr std::size_t largest_listing = 64 * MiB;
constexpr std::size_t largest_listing_page = 8 * MiB;

/// Returns the text of each element called `name`. No XML parser is needed: the elements that are
/// read have no attributes or children, and no entities, because listings are requested with their
/// keys percent-encoded.
std::vector<std::string_view> texts_of(std::string_view xml, std::string_view name) {
  const std::string tag = concat('<', name, '>');
  std::vector<std::string_view> texts;
  for (std::size_t at = 0; (at = xml.find(tag)) != std::string_view::npos;) {
    xml.remove_prefix(at + tag.size());
    texts.push_back(xml.substr(0, xml.find('<')));
  }
  return texts;
}

std::string_view text_of(std::string_view xml, std::string_view name) {
  const std::vector<std::string_view> texts = texts_of(xml, name);
  return texts.empty() ? std::string_view() : texts.front();
}

/// In a listing, a space is written as "+".
std::string decode_key(std::string_view listed) {
  std::string key(listed);
  std::ranges::replace(key, '+', ' ');
  return url_unescape(key);
}

/// Explains an S3 error. Only its code is quoted, since the rest of the body may contain the key's
/// ID or the session token.
std::string explain_s3(const Reply& reply, const S3Config& config) {
  const std::string_view code = text_of(reply.body, "Code");
  std::string_view region = reply.header("x-amz-bucket-region");
  if (region.empty()) region = text_of(reply.body, "Region");
  if (is_plain_name(region) && region != config.region && reply.status != 404) {
    return concat("the bucket is in the region ", quote(region), ", not ", quote(config.region),
                  "; set AWS_REGION");
  }
  if (code == "AccessDenied" && config.credentials.user.empty()) {
    return "access is denied without a key; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";
  }
  static constexpr auto meanings = std::to_array<std::pair<std::string_view, const char*>>(
      {{"NoSuchBucket", "there is no such bucket"},
       {"AccessDenied", "the credentials may not read this, or it is absent and they may not list"},
       {"InvalidAccessKeyId", "the server does not know this AWS_ACCESS_KEY_ID"},
       {"SignatureDoesNotMatch", "AWS_SECRET_ACCESS_KEY is not the secret of this key"},
       {"ExpiredToken", "AWS_SESSION_TOKEN has expired; renew it and open the checkpoint again"},
       {"InvalidToken", "the server does not accept AWS_SESSION_TOKEN"},
       {"InvalidTokenId", "the server does not accept AWS_SESSION_TOKEN"},
       {"RequestTimeTooSkewed", "this machine's clock is too far from the server's"}});
  for (const auto& [known, meaning] : meanings) {
    if (code == known) return concat(meaning, " (", code, ')');
  }
  return code.empty() || code == "NoSuchKey" ? "" : "the server refuses with " + quote(code);
}

HttpSettings s3_settings() {
  HttpSettings settings = HttpSettings::from_environment();
  if (auto file = environment_variable({"AWS_CA_BUNDLE"})) settings.ca_file = std::move(file);
  return settings;
}

class S3FileSystem final : public RemoteFileSystem {
 public:
  S3FileSystem(const std::string& bucket, std::string_view key, const S3Config& config)
      : RemoteFileSystem(
            {config.credentials, [config](const Reply& reply) { return explain_s3(reply, config); },
             /*replies_are_atomic=*/true},
            s3_settings()),
        url_(config.bucket_url.with_suffix("/")),
        bucket_(concat("s3://", bucket, '/')),
        root_(concat(bucket_, key)) {}

  [[nodiscard]] std::string root() const override { return root_; }

 private:
  std::shared_ptr<Source> open_file(std::string_view name, const StopToken& stop) override {
    try {
      return open_http_source(client(), url_.with_suffix(path_within(bucket_, name)), name, stop);
    } catch (const Error& error) {
      // A policy that grants "FOLDER/*" denies the key "FOLDER".
      std::vector<std::string> names;
      if (error.error_number() == EACCES && name == root_) {
        attempt([&] { names = list(name, stop); });
      }
      if (names.empty()) throw;
      return nullptr;
    }
  }

  std::vector<std::string> list_folder(std::string_view folder, const StopToken& stop) override {
    const std::string_view prefix = path_within(bucket_, folder);
    std::vector<std::string> names;
    std::string token;
    for (std::size_t pages = 0, bytes = 0; pages < most_listing_pages && bytes <= largest_listing;
         ++pages) {
      const std::string page = get_page(folder, token, stop);
      bytes += page.size();
      for (const char* element : {"Key", "Prefix"}) {
        for (const std::string_view listed : texts_of(page, element)) {
          std::string key = decode_key(listed);
          if (key.ends_with('/')) key.pop_back();
          if (key.size() <= prefix.size() || !key.starts_with(prefix)) continue;
          if (key.find('/', prefix.size()) == std::string::npos) {
            names.push_back(key.substr(prefix.size()));
          }
        }
      }
      if (text_of(page, "IsTruncated") != "true") return names;
      token = text_of(page, "NextContinuationToken");
    }
    fail(ErrorCode::Io, "the folder's listing is longer than the limit of ", most_listing_pages,
         " pages or ", largest_listing, " bytes; name the file to open");
  }

  std::string get_page(std::string_view folder, std::string_view token, const StopToken& stop) {
    Request request{.url = url_, .name = std::string(folder), .largest_body = largest_listing_page};
    // Older releases of libcurl sign the query as it is, so it is sorted and encoded here.
    request.url.query = concat(token.empty() ? "" : "continuation-token=" + url_escape(token) + '&',
                               "delimiter=%2F&encoding-type=url&list-type=2&prefix=",
                               url_escape(path_within(bucket_, folder)));
    std::string page = client()->get_text(request, "a page of the listing", stop);
    if (!trimmed(page).ends_with("</ListBucketResult>")) {
      fail(ErrorCode::Io, "the server's reply is not a listing of S3; check AWS_ENDPOINT_URL");
    }
    return page;
  }

  const Url url_;             // The bucket's URL, ending in "/".
  const std::string bucket_;  // "s3://BUCKET/"
  const std::string root_;
};

}  // namespace

std::shared_ptr<RemoteFileSystem> make_s3_file_system(std::string_view bucket_and_key) {
  const auto [bucket, key] = split_at(bucket_and_key, '/');
  const std::string name(bucket);
  return std::make_shared<S3FileSystem>(name, key, S3Config::from_environment(name));
}

}  // namespace ferry::detail
