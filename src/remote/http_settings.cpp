#include "remote/http_settings.hpp"

#include <algorithm>

#include <sys/resource.h>

#include "base/environment.hpp"
#include "base/error.hpp"

namespace ferry::detail {

HttpSettings HttpSettings::from_environment() {
  HttpSettings settings;
  // A connection takes up to three descriptors, and macOS allows a process only 256 by default.
  if (rlimit descriptors{}; ::getrlimit(RLIMIT_NOFILE, &descriptors) == 0) {
    settings.connections = std::clamp<rlim_t>(descriptors.rlim_cur / 12, 1, settings.connections);
  }
  if (const auto count = environment_number("FERRY_HTTP_CONNECTIONS", 1, 128)) {
    settings.connections = *count;
  }
  if (const auto count = environment_number("FERRY_HTTP_RETRIES", 0, 1000)) {
    settings.retries = *count;
  }
  if (const auto seconds = environment_number("FERRY_HTTP_TIMEOUT", 1, 3600)) {
    settings.timeout = std::chrono::seconds(*seconds);
  }
  // The curl command reads these, but libcurl does not.
  settings.ca_file = environment_variable({"CURL_CA_BUNDLE", "SSL_CERT_FILE"});
  settings.ca_folder = environment_variable({"SSL_CERT_DIR"});
  return settings;
}

std::string header_value(std::string_view secret, const char* source) {
  const std::string_view value = trimmed(secret);
  if (!std::ranges::all_of(value, [](char c) { return c >= ' ' && c <= '~'; })) {
    fail(ErrorCode::InvalidArgument, source, " has a character that is not printable ASCII");
  }
  return std::string(value);
}

}  // namespace ferry::detail
