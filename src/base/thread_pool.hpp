#pragma once

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <mutex>

#include "base/function_ref.hpp"
#include "base/parking.hpp"

namespace ferry::detail {

/// Work for a `ThreadPool`. It keeps itself alive from `post` until `finish`.
class Job {
 public:
  virtual ~Job() = default;

  virtual void run() noexcept = 0;

  /// Follows `run`, once the thread counts as free again. Waiters are woken and further jobs
  /// posted from here, so that they go to this thread instead of waking another. Must not block.
  virtual void finish() noexcept = 0;

 private:
  friend class ThreadPool;
  Job* next_ = nullptr;
  const Job* serves_ = this;  // Or the job whose `parallel_for` it helps with.
};

/// Threads that are started as jobs need them, spin briefly when idle, and then sleep. A pool is
/// never destroyed once it has a thread.
class ThreadPool {
 public:
  /// One thread for each core, for work that only computes.
  static ThreadPool& workers();

  /// For work that may block. It grows while its jobs hold up others, to `most_blocking_threads`.
  static ThreadPool& blocking();

  static constexpr std::size_t most_blocking_threads = 1024;

  /// It starts `step` threads as soon as jobs need them, and as many more each time that its queue
  /// has stood still for a while. A `parallel_for` gets its threads at once.
  ThreadPool(const char* name, std::size_t most_threads, std::size_t most_asleep,
             std::size_t step = SIZE_MAX) noexcept
      : name_(name),
        most_threads_(most_threads),
        most_asleep_(most_asleep),
        step_(std::min(step, most_threads)) {}

  /// Starts the first thread, which stays for good, so that `post` cannot fail. Throws
  /// `OutOfMemory` if the system has none to give.
  void start();

  /// Queues a job on a pool that has been started.
  void post(Job& job) noexcept;

  /// Calls `body` for each index below `count`, taking them in rising order, on up to `width`
  /// threads with the caller's among them. Returns when all calls have. `body` must not throw.
  void parallel_for(std::size_t count, std::size_t width,
                    FunctionRef<void(std::size_t)> body) noexcept;

  /// Spins as `spin_until` does, but runs `job`, or part of its `parallel_for`, if that is next in
  /// the queue. So a waiter's core does the work, and no worker is woken to compete for it.
  bool assist_until(const Job& job, FunctionRef<bool()> done) noexcept;

 private:
  Job* pop() noexcept;
  void recruit(std::unique_lock<SpinLock> lock) noexcept;
  bool spawn() noexcept;
  void watch() noexcept;
  void work() noexcept;
  Job* next_job() noexcept;
  void sleep() noexcept;

  const char* const name_;
  const std::size_t most_threads_;
  const std::size_t most_asleep_;
  const std::size_t step_;
  std::atomic<bool> started_ = false;
  std::atomic<std::size_t> helpers_ = 0;  // That the loops in progress have asked for.

  alignas(64) SpinLock lock_;  // Guards the queue, and the rest of this group.
  Job* head_ = nullptr;
  Job* tail_ = nullptr;
  std::atomic<std::size_t> queued_ = 0;  // Also polled without the lock.
  std::size_t threads_ = 0;
  std::size_t searching_ = 0;  // Threads that will look at the queue without being asked.
  std::size_t asleep_ = 0;
  std::size_t allowed_ = step_;  // Threads that may start at once, besides `helpers_`.
  std::size_t taken_ = 0;        // Jobs, ever.
  bool is_watched_ = false;      // Whether a thread is in `watch`.

  alignas(64) std::mutex sleep_mutex_;  // Guards `wakeups_`, and starting the first thread.
  std::condition_variable wake_;
  std::size_t wakeups_ = 0;
};

}  // namespace ferry::detail
