#pragma once

#include "remote/remote_file_system.hpp"

namespace ferry::detail {

/// For an http or https URL. The files beside it are asked for with its user, password and query.
/// HTTP has no listings, so a folder lists only the usual names of `variant` that it has.
std::shared_ptr<RemoteFileSystem> make_web_file_system(const Url& url, const std::string& variant);

}  // namespace ferry::detail
