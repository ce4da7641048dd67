#pragma once

#include <string>

#include "remote/http_message.hpp"

namespace ferry::detail {

/// Where a bucket is, and who asks for it.
struct S3Config {
  /// From the AWS_* variables alone. Throws `InvalidArgument` if they or the name make no sense.
  static S3Config from_environment(const std::string& bucket);

  Url bucket_url;  ///< A key follows it, after a "/".
  std::string region;
  Credentials credentials;  ///< With no user, requests are anonymous.
};

}  // namespace ferry::detail
