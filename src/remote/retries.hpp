#pragma once

#include <cstddef>

#include "remote/http_client.hpp"

namespace ferry::detail {

/// Paces the tries of one request.
class Retries {
 public:
  Retries(HttpClient& client, const StopToken& stop) noexcept : client_(client), stop_(stop) {}

  /// Blocks until it is time for the next try. Throws `Cancelled`, or `Io` with `ETIMEDOUT` if
  /// there is to be none.
  void pause_after(const Request& request, const Reply& reply);

 private:
  HttpClient& client_;
  const StopToken& stop_;
  std::size_t failures_ = 0;  // Since the last try that got somewhere.
};

}  // namespace ferry::detail
