#pragma once

#include <cstddef>

#include "remote/http_client.hpp"

namespace ferry::detail {

/// Counts the retries of one request, and pauses between them.
class Retries {
 public:
  Retries(HttpClient& client, const StopToken& stop) noexcept : client_(client), stop_(stop) {}

  /// Blocks until the next attempt is due. Throws `Cancelled`, or `Io` with `ETIMEDOUT` if no more
  /// attempts are allowed.
  void pause_after(const Request& request, const Reply& reply);

 private:
  HttpClient& client_;
  const StopToken& stop_;
  std::size_t failures_ = 0;  // Since the last attempt that made progress.
};

}  // namespace ferry::detail
