#pragma once

#include "base/byte_set.hpp"
#include "runtime/storage.hpp"

/// Orders the host's own loads and stores against work in flight.
namespace ferry::detail {

/// Returns the incomplete operations that conflict with an access to `bytes`.
std::vector<std::shared_ptr<Operation>> find_pending(const Storage& storage, const ByteSet& bytes,
                                                     bool writes);

/// Whether this thread is running a task that declared all of `bytes` for that kind of access.
bool declared_by_current_task(const Storage& storage, const ByteSet& bytes, bool writes);

/// Blocks until the work that conflicts with an access to `range` is complete, and then throws if
/// failed work has left any of those bytes unwritten. This is for bytes that the current task, if
/// there is one, has not declared in full. Throws `InvalidState` if the wait could never end.
void await_host_access(const Storage& storage, Range range, bool writes);

/// Whether the host could read `bytes` now, with no wait and no error.
bool is_readable_now(const Storage& storage, const ByteSet& bytes);

}  // namespace ferry::detail
