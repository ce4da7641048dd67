#pragma once

#include <atomic>
#include <chrono>
#include <optional>

#include "base/function_ref.hpp"

namespace ferry::detail {

using Clock = std::chrono::steady_clock;

/// About as long as sleeping and waking take.
inline constexpr std::chrono::microseconds spin_time(50);

/// Polls `ready` for `spin_time`, and says if it came true.
bool spin_until(FunctionRef<bool()> ready);

/// Sleeps until `ready` or the deadline, and says if it came true. Whoever makes it true calls
/// `unpark_all` with the same key afterwards. Both use sequentially consistent atomics.
bool park_until(const void* key, FunctionRef<bool()> ready,
                std::optional<Clock::time_point> deadline = std::nullopt);

/// Wakes the threads parked on `key`. With none, it costs one load. The key is only compared, so
/// the object there may be gone.
void unpark_all(const void* key) noexcept;

/// A lock for a few instructions' work, where sleeping on a collision would cost far more than the
/// work. Nothing blocks while holding one.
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
