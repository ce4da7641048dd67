// No test may contact Amazon's own addresses, so these tests only check how they are built.

#include "remote/s3_config.hpp"

#include <cstdlib>

#include <gtest/gtest.h>

namespace ferry::detail {
namespace {

std::string address_of(const std::string& bucket, const char* region, const char* endpoint = "") {
  for (const char* name : {"AWS_ENDPOINT_URL_S3", "AWS_DEFAULT_REGION", "AWS_ACCESS_KEY_ID",
                           "AWS_SECRET_ACCESS_KEY"}) {
    ::unsetenv(name);
  }
  ::setenv("AWS_REGION", region, 1);
  ::setenv("AWS_ENDPOINT_URL", endpoint, 1);
  return S3Config::from_environment(bucket).bucket_url.text();
}

TEST(S3Addresses, ABucketIsPartOfAmazonsHostIfItsCertificateCoversThat) {
  EXPECT_EQ(address_of("models", ""), "https://models.s3.us-east-1.amazonaws.com");
  EXPECT_EQ(address_of("models", "cn-north-1"), "https://models.s3.cn-north-1.amazonaws.com.cn");
  EXPECT_EQ(address_of("my.models", "eu-west-3"), "https://s3.eu-west-3.amazonaws.com/my.models");
  EXPECT_EQ(address_of("Models", ""), "https://s3.us-east-1.amazonaws.com/Models");
}

TEST(S3Addresses, AtAnyOtherEndpointItIsPartOfThePath) {
  EXPECT_EQ(address_of("models", "", "http://[::1]:9000/s3/"), "http://[::1]:9000/s3/models");
  EXPECT_EQ(address_of("models", "auto", "https://LOCALHOST:443"), "https://localhost/models");
}

}  // namespace
}  // namespace ferry::detail
