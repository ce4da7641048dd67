#include "base/parking.hpp"

#include <array>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>

#include "base/process.hpp"

namespace ferry::detail {
namespace {

constexpr int polls_between_yields = 64;

void relax() noexcept {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

bool poll_briefly(FunctionRef<bool()> ready) {
  for (int poll = 0; poll < polls_between_yields; ++poll) {
    if (ready()) return true;
    relax();
  }
  return false;
}

/// Keys are hashed into a few buckets, so that an awaited object needs no mutex of its own.
struct alignas(64) Bucket {
  std::atomic<int> sleepers = 0;
  std::mutex mutex;
  std::condition_variable wake;
};

Bucket& bucket_for(const void* key) {
  constexpr unsigned bits = 7;
  static constinit ProcessLocal<std::array<Bucket, 1U << bits>> buckets;
  const std::uint64_t hash = reinterpret_cast<std::uintptr_t>(key) * 0x9E3779B97F4A7C15U;
  return buckets.get()[hash >> (64 - bits)];
}

}  // namespace

bool spin_until(FunctionRef<bool()> ready) {
  if (poll_briefly(ready)) return true;
  // The thread that we are waiting for may need this core.
  const auto deadline = Clock::now() + spin_time;
  do {
    std::this_thread::yield();
    if (poll_briefly(ready)) return true;
  } while (Clock::now() < deadline);
  return false;
}

bool park_until(const void* key, FunctionRef<bool()> ready,
                std::optional<Clock::time_point> deadline) {
  Bucket& bucket = bucket_for(key);
  std::unique_lock lock(bucket.mutex);
  ++bucket.sleepers;
  bool came_true = true;
  if (deadline) {
    came_true = bucket.wake.wait_until(lock, *deadline, ready);
  } else {
    bucket.wake.wait(lock, ready);
  }
  --bucket.sleepers;
  return came_true;
}

void unpark_all(const void* key) noexcept {
  Bucket& bucket = bucket_for(key);
  if (bucket.sleepers == 0) return;
  // A sleeper holds the mutex from its last check of the condition until it is asleep. Taking the
  // mutex here keeps the notification from being lost in between.
  bucket.mutex.lock();
  bucket.mutex.unlock();
  bucket.wake.notify_all();
}

void SpinLock::lock_contended() noexcept {
  const auto acquired = [this] {
    return !held_.load(std::memory_order_relaxed) &&
           !held_.exchange(true, std::memory_order_acquire);
  };
  // Yielding does not let a holder of lower priority run, but sleeping does.
  while (!spin_until(acquired)) std::this_thread::sleep_for(spin_time);
}

}  // namespace ferry::detail
