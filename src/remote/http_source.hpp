#pragma once

#include <memory>
#include <string>

#include <ferry/source.hpp>

#include "remote/http_client.hpp"

namespace ferry::detail {

/// The file at `url`, which is read by ranges, and only in the version that it has now. Null if the
/// server has none there, or a folder. Traces call it `name`. Throws `Io`.
std::shared_ptr<Source> open_http_source(std::shared_ptr<HttpClient> client, const Url& url,
                                         std::string_view name, const StopToken& stop);

}  // namespace ferry::detail
