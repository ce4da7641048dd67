#pragma once

#include <cstddef>

#include "runtime/staging_depth.hpp"
#include "transfer/commands.hpp"

namespace ferry::detail {

/// Makes a move that no device can make alone, in chunks through host memory, and blocks until it
/// is done. Several threads each take chunks through slots of their own, so none waits for another,
/// and a stalled transfer starves no other.
void stage(const Move& move, Queues& queues);

/// Host memory in which data waits for its upload to `device`: staging memory if it is small and
/// there is some to spare, else the host's pool.
std::shared_ptr<Storage> allocate_for_upload(OpenDevice& device, std::size_t size);

}  // namespace ferry::detail
