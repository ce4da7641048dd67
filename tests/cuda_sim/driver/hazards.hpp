#pragma once

#include <deque>
#include <memory>
#include <set>

#include "cuda_sim/driver/operation.hpp"

namespace ferry::sim {

/// Finds accesses that nothing orders, whichever way the schedule happened to run them.
///
/// All host threads count as one: once any thread has observed an operation, whatever is queued
/// later follows that operation. Synchronisation between host threads is left to ThreadSanitizer.
class Hazards {
 public:
  void queued(Operation& operation);
  void done(Operation& operation);
  void observed(const std::shared_ptr<Operation>& operation);

  /// Records an access by a copy or a fill as it is queued. The host bytes that it reads get a
  /// checksum, and those that it writes are poisoned, so that a host that uses either too early
  /// cannot succeed by luck.
  void declare(Operation& operation, const Span& span, bool writes) const;

  /// Notes an access, and reports a conflict. Returns whether the bytes have no other user.
  static bool track(Operation& operation, const Span& span, bool writes);

  /// Records that the device is changing these bytes, so that the change is not blamed on the host.
  static void note_write(const Span& span);

  /// An operation that uses the allocation and has not been observed, if there is one.
  static const Operation* user_of(const Allocation& allocation);

  /// Stops watching the host bytes of an operation that will never be waited for.
  static void stop_watching(Operation& operation);

 private:
  std::uint64_t tick_ = 0;

  // A kernel's accesses show only when it runs. Until then, the accesses of operations that were
  // observed after it was queued have to be kept.
  std::set<std::uint64_t> pending_kernels_;
  std::deque<std::shared_ptr<Operation>> observed_;
};

}  // namespace ferry::sim
