#pragma once

#include <string>

#include "remote/http_message.hpp"

namespace ferry::detail {

/// A bucket's address, and the credentials for it.
struct S3Config {
  /// Reads only the AWS_* environment variables. Throws `InvalidArgument` if they or the bucket's
  /// name are invalid.
  static S3Config from_environment(const std::string& bucket);

  Url bucket_url;  ///< An object's URL is this, a "/" and its key.
  std::string region;
  Credentials credentials;  ///< With no user, requests are anonymous.
};

}  // namespace ferry::detail
