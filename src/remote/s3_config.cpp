#include "remote/s3_config.hpp"

#include "base/environment.hpp"
#include "remote/curl.hpp"
#include "remote/http_settings.hpp"

namespace ferry::detail {
namespace {

/// S3 wants the hash of every request's body, and libcurl adds it only from 7.87 on.
constexpr const char* empty_body_hash =
    "x-amz-content-sha256: e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";

Url url_of_bucket(const std::string& bucket, const std::string& region) {
  if (const auto endpoint = environment_variable({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"})) {
    return Url::parse_endpoint(*endpoint, "AWS_ENDPOINT_URL").with_suffix(concat('/', bucket));
  }
  const std::string host =
      concat("s3.", region, ".amazonaws.com", region.starts_with("cn-") ? ".cn" : "");
  // Amazon's certificates cover only one extra label in a host name, and host names have no
  // capitals. Other buckets are addressed by path.
  const bool fits_in_host =
      bucket.find_first_of("._") == std::string::npos && bucket == trimmed_lower_case(bucket);
  return Url::parse_endpoint(
      fits_in_host ? concat("https://", bucket, '.', host) : concat("https://", host, '/', bucket),
      "the bucket's address");
}

Credentials s3_credentials(const std::string& origin, const std::string& region) {
  const auto key = environment_variable({"AWS_ACCESS_KEY_ID"});
  const auto secret = environment_variable({"AWS_SECRET_ACCESS_KEY"});
  if (!key && !secret) return {origin};
  if (!key || !secret) {
    fail(ErrorCode::InvalidArgument,
         "set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither for a public bucket");
  }
  Credentials credentials{origin,
                          {empty_body_hash},
                          header_value(*key, "AWS_ACCESS_KEY_ID"),
                          std::string(trimmed(*secret)),
                          region};
  if (const auto token = environment_variable({"AWS_SESSION_TOKEN"})) {
    curl::require_version(86, "signing AWS_SESSION_TOKEN");
    credentials.headers.push_back("x-amz-security-token: " +
                                  header_value(*token, "AWS_SESSION_TOKEN"));
  }
  return credentials;
}

}  // namespace

S3Config S3Config::from_environment(const std::string& bucket) {
  if (!is_plain_name(bucket)) {
    fail(ErrorCode::InvalidArgument,
         "expected s3://BUCKET/KEY, with letters, digits and \"-._\" in the bucket's name");
  }
  const std::string region =
      environment_variable({"AWS_REGION", "AWS_DEFAULT_REGION"}).value_or("us-east-1");
  if (!is_plain_name(region)) {
    fail(ErrorCode::InvalidArgument, "AWS_REGION is ", quote(region),
         " but must be a name such as us-east-1");
  }
  const Url url = url_of_bucket(bucket, region);
  return {url, region, s3_credentials(url.origin, region)};
}

}  // namespace ferry::detail
