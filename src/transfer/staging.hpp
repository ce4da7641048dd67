#pragma once

#include <cstddef>

#include "runtime/staging_depth.hpp"
#include "transfer/commands.hpp"

namespace ferry::detail {

/// Makes a move that no device can make alone, in chunks through host memory, and blocks until it
/// is done. Each thread has its own slots, so no thread waits for another's slot, and a stalled
/// transfer cannot starve other transfers.
void stage(const Move& move, Queues& queues);

/// Allocates host memory in which data waits for its upload to `device`. This is staging memory if
/// the size is small and there is some to spare, and otherwise comes from the host's pool.
std::shared_ptr<Storage> allocate_for_upload(OpenDevice& device, std::size_t size);

}  // namespace ferry::detail
