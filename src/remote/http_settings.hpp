#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
#include <string>

namespace ferry::detail {

/// How requests are made.
struct HttpSettings {
  /// Throws `InvalidArgument` for a variable that makes no sense.
  static HttpSettings from_environment();

  std::size_t connections = 64;  ///< How many requests one load makes at once.
  std::size_t retries = 8;       ///< In a row, of a request that gets nowhere.
  /// A request has stalled if this passes and it has received less than 1 KiB for each second.
  std::chrono::seconds timeout{20};
  /// The certificate authorities to trust. With neither, those that libcurl was built to use.
  std::optional<std::string> ca_file;
  std::optional<std::string> ca_folder;
};

}  // namespace ferry::detail
