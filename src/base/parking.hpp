#pragma once

#include <atomic>
#include <chrono>
#include <optional>

#include "base/function_ref.hpp"

namespace ferry::detail {

using Clock = std::chrono::steady_clock;

/// How long a thread spins before it sleeps, which is about what sleeping and waking would cost.
inline constexpr std::chrono::microseconds spin_time(50);

/// Polls `ready` for up to `spin_time`, and returns whether it became true.
bool spin_until(FunctionRef<bool()> ready);

/// Sleeps until `ready` is true or the deadline passes, and returns whether it became true. The
/// thread that makes it true must then call `unpark_all` with the same key. Both threads must use
/// sequentially consistent atomics for the condition.
bool park_until(const void* key, FunctionRef<bool()> ready,
                std::optional<Clock::time_point> deadline = std::nullopt);

/// Wakes the threads parked on `key`, and costs one load if there are none. The key is never
/// dereferenced, so its object may have been destroyed.
void unpark_all(const void* key) noexcept;

/// A lock for a few instructions' work, where sleeping on a collision would cost far more than the
/// work. A thread must not block while it holds a spin lock.
class SpinLock {
 public:
  void lock() noexcept {
    if (held_.exchange(true, std::memory_order_acquire)) lock_contended();
  }
  void unlock() noexcept { held_.store(false, std::memory_order_release); }

 private:
  void lock_contended() noexcept;

  std::atomic<bool> held_ = false;
};

}  // namespace ferry::detail
