#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace ferry::detail {

/// How requests are made.
struct HttpSettings {
  /// Throws `InvalidArgument` if an environment variable has an invalid value.
  static HttpSettings from_environment();

  std::size_t connections = 64;  ///< How many requests one load makes at once.
  std::size_t retries = 8;       ///< The most retries in a row without progress.
  /// A request has stalled if, over this period, it receives less than 1 KiB per second.
  std::chrono::seconds timeout{20};
  /// The certificate authorities to trust. With neither, those that libcurl was built to use.
  std::optional<std::string> ca_file;
  std::optional<std::string> ca_folder;
};

/// Returns `secret` without surrounding blanks. Throws `InvalidArgument` if it is not valid in a
/// header. The message names its `source`, and never the secret.
std::string header_value(std::string_view secret, const char* source);

}  // namespace ferry::detail
