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

/// What came of one request.
struct Reply {
  /// Empty if there is none. `name` is in lower case.
  [[nodiscard]] std::string_view header(std::string_view name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? std::string_view() : found->second;
  }
  [[nodiscard]] bool is_success() const noexcept { return status / 100 == 2; }
  /// Whether the same request may fare better later.
  [[nodiscard]] bool is_transient() const noexcept {
    if (status == 0 || is_success()) return !interruption.empty();
    return status == 408 || status == 429 || status / 100 == 5;
  }

  Url url;          ///< Where it came from.
  long status = 0;  ///< 0 unless all the headers arrived.
  std::map<std::string, std::string, std::less<>> headers;
  std::string redirect;  ///< An absolute URL, or empty.
  std::chrono::seconds retry_after{0};

  std::string body;  ///< Unless it went to the request's destination.
  bool body_is_over_limit = false;
  std::size_t placed = 0;  ///< How much of the destination was filled.

  std::string interruption;  ///< Why it did not arrive whole, if it did not.
};

/// A GET.
struct Request {
  Url url;
  std::string name;  ///< What a trace calls it.
  /// The bytes that are asked for. With a `size` of 0, all.
  std::uint64_t offset = 0;
  std::size_t size = 0;
  std::vector<std::string> headers = {};
  /// No more than this is kept in `Reply::body`, and the rest is not fetched.
  std::size_t largest_body = 64 * KiB;
  /// If set, it is shown a successful reply before the body, and says where that goes, or throws.
  /// A body that is shorter is an interruption, and one that is longer an error.
  std::function<std::span<std::byte>(const Reply&)> destination = nullptr;
  /// A redirect that only adds "/" to the path says that it is a folder's. If this is set, that
  /// redirect is the reply.
  bool stops_at_folder = false;
};

/// What proves who is asking. It is sent to `origin`, and nowhere else.
struct Credentials {
  std::string origin;
  std::vector<std::string> headers = {};
  std::string user = {};
  std::string password = {};
  /// If set, the user and password are an AWS key, and sign requests for S3 in this region.
  std::string s3_region = {};
};

}  // namespace ferry::detail
