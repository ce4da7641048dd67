#pragma once

#include "remote/hub_location.hpp"
#include "remote/remote_file_system.hpp"

namespace ferry::detail {

/// Resolves the location's revision to a commit, with one request to the Hub. All names in the file
/// system refer to that commit, and files that are in the local cache are read from there. Throws
/// `Io`.
std::shared_ptr<RemoteFileSystem> make_hub_file_system(const HubLocation& location,
                                                       const StopToken& stop);

}  // namespace ferry::detail
