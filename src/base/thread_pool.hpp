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

/// Work for a `ThreadPool`. A job must keep itself alive from `post` until `finish`.
class Job {
 public:
  virtual ~Job() = default;

  virtual void run() noexcept = 0;

  /// Called after `run`, when the thread counts as free again. Wake waiters and post further jobs
  /// from here, so that this thread takes those jobs and no other has to be woken. Must not block.
  virtual void finish() noexcept = 0;

 private:
  friend class ThreadPool;
  Job* next_ = nullptr;
  const Job* serves_ = this;  // For a helper, the job whose `parallel_for` it works on.
};

/// Threads that are started as jobs need them, spin briefly when idle, and then sleep. A pool is
/// never destroyed once it has a thread.
class ThreadPool {
 public:
  /// Returns the pool for work that only computes. It has one thread for each core.
  static ThreadPool& workers();

  /// Returns the pool for work that may block. It grows while running jobs hold up queued ones, up
  /// to `most_blocking_threads`.
  static ThreadPool& blocking();

  static constexpr std::size_t most_blocking_threads = 1024;

  /// The pool starts up to `step` threads as soon as jobs need them, and `step` more each time that
  /// no queued job has been taken for a while. A `parallel_for` gets its threads at once. Idle
  /// threads beyond `most_asleep` exit.
  ThreadPool(const char* name, std::size_t most_threads, std::size_t most_asleep,
             std::size_t step = SIZE_MAX) noexcept
      : name_(name),
        most_threads_(most_threads),
        most_asleep_(most_asleep),
        step_(std::min(step, most_threads)) {}

  /// Starts the first thread, so that `post` cannot fail. From then on the pool always has a
  /// thread. Throws `OutOfMemory` if the system refuses.
  void start();

  /// Queues a job on a pool that has been started.
  void post(Job& job) noexcept;

  /// Calls `body` for each index below `count`, in rising order, on up to `width` threads including
  /// the caller. Blocks until all calls have returned. `body` must not throw.
  void parallel_for(std::size_t count, std::size_t width,
                    FunctionRef<void(std::size_t)> body) noexcept;

  /// Spins as `spin_until(done)` does, but runs `job`, or part of its `parallel_for`, if that is
  /// next in the queue. The waiting thread then does the work, and no worker is woken to compete
  /// with it.
  bool assist_until(const Job& job, FunctionRef<bool()> done) noexcept;

 private:
  Job* pop() noexcept;
  void wake_or_spawn(std::unique_lock<SpinLock> lock) noexcept;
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
  /// How many helper threads the running `parallel_for` calls have asked for.
  std::atomic<std::size_t> helpers_ = 0;

  alignas(64) SpinLock lock_;  // Guards the members from here to `is_watched_`.
  Job* head_ = nullptr;
  Job* tail_ = nullptr;
  std::atomic<std::size_t> queued_ = 0;  // Also polled without the lock.
  std::size_t threads_ = 0;
  std::size_t searching_ = 0;  // Threads that will check the queue without being woken.
  std::size_t asleep_ = 0;
  std::size_t allowed_ = step_;  // The present limit on threads, besides `helpers_`.
  std::size_t taken_ = 0;        // Counts all the jobs ever taken from the queue.
  bool is_watched_ = false;      // Whether a thread is in `watch`.

  alignas(64) std::mutex sleep_mutex_;  // Guards `wakeups_`, and starting the first thread.
  std::condition_variable wake_;
  std::size_t wakeups_ = 0;
};

}  // namespace ferry::detail
