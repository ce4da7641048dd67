#pragma once

#include <ferry/stop_token.hpp>

#include "remote/curl.hpp"
#include "remote/http_message.hpp"
#include "remote/http_settings.hpp"

namespace ferry::detail {

/// Makes one request at a time on the caller's thread, and keeps its socket open for the next.
class Connection {
 public:
  /// Blocks, follows no redirect and repeats nothing. What goes wrong on the network is told in the
  /// reply. Throws `Cancelled`, and `Io` for what another try would not mend.
  Reply get(const Request& request, const Credentials& credentials, const HttpSettings& settings,
            const StopToken& stop);

 private:
  // The sockets belong to the multi handle. Unlike `curl_easy_perform`, it can be left at any time.
  curl::Owned<curl::Multi> multi_ = curl::own(curl::api().multi_init());
  curl::Owned<curl::Easy> easy_ = curl::own(curl::api().easy_init());
};

/// A secret without the blanks around it. Throws `InvalidArgument`, naming only its `source`, if it
/// could not stand in a header.
std::string header_value(std::string_view secret, const char* source);

/// Throws `Cancelled` if the token asks to stop.
void check_not_stopped(const StopToken& stop);

}  // namespace ferry::detail
