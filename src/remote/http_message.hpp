#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/checked.hpp"
#include "remote/url.hpp"

namespace ferry::detail {

/// The outcome of one request.
struct Reply {
  /// Returns a header's value, or an empty string if it is absent. `name` must be in lower case.
  [[nodiscard]] std::string_view header(std::string_view name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? std::string_view() : found->second;
  }
  [[nodiscard]] bool is_success() const noexcept { return status / 100 == 2; }
  /// Whether the request failed in a way that a retry may fix.
  [[nodiscard]] bool is_transient() const noexcept {
    if (status < 400) return !interruption.empty();
    return status == 408 || status == 429 || status / 100 == 5;
  }

  Url url;          ///< The URL that was requested.
  long status = 0;  ///< 0 unless all the headers arrived.
  std::map<std::string, std::string, std::less<>> headers;
  std::string redirect;  ///< An absolute URL, or empty.
  std::chrono::seconds retry_after{0};

  std::string body;  ///< Empty if the body went to the request's destination.
  bool body_is_over_limit = false;
  std::size_t placed = 0;  ///< The bytes that were written to the destination.

  std::string interruption;  ///< Why the reply is incomplete. Empty if it is complete.
};

/// An HTTP GET request.
struct Request {
  Url url;
  std::string name;  ///< The file's name in traces.
  /// The range to request. A `size` of 0 requests the whole file.
  std::uint64_t offset = 0;
  std::size_t size = 0;
  std::vector<std::string> headers = {};
  /// No more than this is kept in `Reply::body`, and the rest is not fetched.
  std::size_t largest_body = 64 * KiB;
  /// If set, this is called with a successful reply's headers, before the body. It returns the
  /// memory for the body, or throws. A shorter body is an interruption, and a longer one is an
  /// error.
  std::function<std::span<std::byte>(const Reply&)> destination = nullptr;
  /// A redirect that only appends "/" to the path means that the URL is a folder. If this is set,
  /// such a redirect is returned instead of followed.
  bool stops_at_folder = false;
};

/// Authentication for requests. It is sent to `origin`, and never to another server.
struct Credentials {
  std::string origin;
  std::vector<std::string> headers = {};
  std::string user = {};
  std::string password = {};
  /// If set, the user and password are an AWS key, and sign requests for S3 in this region.
  std::string s3_region = {};
};

}  // namespace ferry::detail
