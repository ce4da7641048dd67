#pragma once

#include <ferry/stop_token.hpp>

#include "remote/curl.hpp"
#include "remote/http_message.hpp"
#include "remote/http_settings.hpp"

namespace ferry::detail {

/// Makes one request at a time on the caller's thread, and keeps its socket open for the next.
class Connection {
 public:
  /// Makes one request and blocks. It neither follows redirects nor retries. Network failures are
  /// reported in `Reply::interruption`. Throws `Cancelled`, or `Io` for an error that a retry would
  /// not fix.
  Reply get(const Request& request, const Credentials& credentials, const HttpSettings& settings,
            const StopToken& stop);

 private:
  // The sockets belong to the multi handle. It is used because, unlike `curl_easy_perform`, it lets
  // a transfer be abandoned at any time.
  curl::Owned<curl::Multi> multi_ = curl::own(curl::api().multi_init());
  curl::Owned<curl::Easy> easy_ = curl::own(curl::api().easy_init());
};

}  // namespace ferry::detail
