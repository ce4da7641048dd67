#pragma once

#include <map>

#include <ferry/detail/fwd.hpp>

namespace ferry::detail {

/// Records, for the lifetime of this object, that a task is blocked until another operation
/// completes. Together with the order between operations, these records reveal deadlocks.
class BlockedTask {
 public:
  /// Throws `InvalidState` if `awaited` cannot complete until `task` has.
  BlockedTask(const Operation& task, const Operation& awaited);
  BlockedTask(const BlockedTask&) = delete;
  BlockedTask& operator=(const BlockedTask&) = delete;
  ~BlockedTask();

 private:
  std::multimap<const Operation*, const Operation*>::iterator record_;
};

}  // namespace ferry::detail
