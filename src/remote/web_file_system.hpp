#pragma once

#include "remote/remote_file_system.hpp"

namespace ferry::detail {

/// Returns the file system for an http or https URL. Files beside it are requested with the same
/// user, password and query. HTTP has no listings, so a folder is listed by trying the usual file
/// names for `variant`.
std::shared_ptr<RemoteFileSystem> make_web_file_system(const Url& url, const std::string& variant);

}  // namespace ferry::detail
