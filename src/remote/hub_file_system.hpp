#pragma once

#include "remote/hub_location.hpp"
#include "remote/remote_file_system.hpp"

namespace ferry::detail {

/// Asks the Hub which commit the revision is now. Every name in the result has that commit, and a
/// file that the local cache has for it is read from there. Throws `Io`.
std::shared_ptr<RemoteFileSystem> make_hub_file_system(const HubLocation& location,
                                                       const StopToken& stop);

}  // namespace ferry::detail
