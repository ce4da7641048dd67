#pragma once

#include <memory>
#include <string>

#include <ferry/source.hpp>

#include "remote/http_client.hpp"

namespace ferry::detail {

/// Opens the file at `url` for reading by ranges. Reads fail if the file later changes on the
/// server. Returns null if the server has no such file, or a folder there. `name` is used in
/// traces. Throws `Io`.
std::shared_ptr<Source> open_http_source(std::shared_ptr<HttpClient> client, const Url& url,
                                         std::string_view name, const StopToken& stop);

}  // namespace ferry::detail
