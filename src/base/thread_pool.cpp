#include "base/thread_pool.hpp"

#include <algorithm>
#include <memory>
#include <thread>
#include <utility>

#include <pthread.h>

#include "base/error.hpp"
#include "base/process.hpp"
#include "base/system.hpp"

namespace ferry::detail {
namespace {

/// If no job is taken from the queue for this long, the running threads count as blocked. A thread
/// that waits for a core, or for Python's lock, usually gets it sooner.
constexpr std::chrono::milliseconds stall_time(10);

thread_local const Job* current_job = nullptr;

void run_as_current(Job& job) noexcept {
  const Job* outer = std::exchange(current_job, &job);
  job.run();
  current_job = outer;
}

void name_this_thread(const char* name) noexcept {
#ifdef __APPLE__
  pthread_setname_np(name);
#else
  pthread_setname_np(pthread_self(), name);
#endif
}

/// The shared state of a `parallel_for`. A helper that starts late finds nothing left to do, so the
/// caller waits only for calls in progress, never for a queued helper.
class Loop {
 public:
  Loop(std::size_t count, FunctionRef<void(std::size_t)> body) : count_(count), body_(body) {}

  void take_part() noexcept {
    std::size_t calls = 0;
    for (std::size_t i = next_++; i < count_; i = next_++, ++calls) body_(i);
    if (calls > 0 && done_.fetch_add(calls) + calls == count_) unpark_all(this);
  }

  void join() const noexcept {
    const auto finished = [this] { return done_ == count_; };
    if (!spin_until(finished)) park_until(this, finished);
  }

 private:
  const std::size_t count_;
  const FunctionRef<void(std::size_t)> body_;
  std::atomic<std::size_t> next_ = 0;
  std::atomic<std::size_t> done_ = 0;
};

class Helper final : public Job {
 public:
  explicit Helper(std::shared_ptr<Loop> loop) noexcept : loop_(std::move(loop)) {}

  void run() noexcept override { loop_->take_part(); }
  void finish() noexcept override { delete this; }

 private:
  std::shared_ptr<Loop> loop_;
};

}  // namespace

ThreadPool& ThreadPool::workers() {
  static constinit ProcessLocal<ThreadPool> pool;
  return pool.get("ferry-copy", worker_count(), worker_count());
}

ThreadPool& ThreadPool::blocking() {
  static constinit ProcessLocal<ThreadPool> pool;
  return pool.get("ferry-task", most_blocking_threads, worker_count() + 2, 2 * worker_count() + 16);
}

void ThreadPool::start() {
  if (started_.load(std::memory_order_acquire)) return;
  const std::lock_guard starting(sleep_mutex_);
  if (started_) return;
  {
    const std::lock_guard lock(lock_);
    ++threads_;
    ++searching_;
  }
  if (!spawn()) fail(ErrorCode::OutOfMemory, "the system refused to start a thread");
  started_.store(true, std::memory_order_release);
}

void ThreadPool::post(Job& job) noexcept {
  job.next_ = nullptr;
  std::unique_lock lock(lock_);
  (head_ ? tail_->next_ : head_) = &job;
  tail_ = &job;
  queued_.store(queued_ + 1, std::memory_order_relaxed);
  wake_or_spawn(std::move(lock));
}

void ThreadPool::parallel_for(std::size_t count, std::size_t width,
                              FunctionRef<void(std::size_t)> body) noexcept {
  std::shared_ptr<Loop> loop;
  const std::size_t helpers = std::max<std::size_t>(std::min(width, count), 1) - 1;
  const bool may_exceed_step = helpers > 0 && step_ < most_threads_;
  if (may_exceed_step) helpers_ += helpers;
  if (helpers > 0) {
    // If memory or threads run short, the loop still runs, with fewer helpers.
    attempt([&] {
      start();
      loop = std::make_shared<Loop>(count, body);
      for (std::size_t i = 0; i < helpers; ++i) {
        Job& helper = *std::make_unique<Helper>(loop).release();
        helper.serves_ = current_job;
        post(helper);
      }
    });
  }
  if (loop) {
    loop->take_part();
    loop->join();
  } else {
    for (std::size_t i = 0; i < count; ++i) body(i);
  }
  if (may_exceed_step) helpers_ -= helpers;
}

bool ThreadPool::assist_until(const Job& job, FunctionRef<bool()> done) noexcept {
  for (;;) {
    std::unique_lock lock(lock_);
    if (head_ == nullptr) {
      ++searching_;
      lock.unlock();
      spin_until([&] { return queued_.load(std::memory_order_relaxed) > 0 || done(); });
      lock.lock();
      --searching_;
    }
    if (head_ == nullptr || head_->serves_ != &job) {
      // This thread counted as searching, so a job may have been posted without waking another.
      wake_or_spawn(std::move(lock));
      return spin_until(done);
    }
    Job* part = pop();
    wake_or_spawn(std::move(lock));
    run_as_current(*part);
    part->finish();
    if (done()) return true;
  }
}

/// The caller holds the lock, and the queue is not empty.
Job* ThreadPool::pop() noexcept {
  queued_.store(queued_ - 1, std::memory_order_relaxed);
  ++taken_;
  return std::exchange(head_, head_->next_);
}

// Finds a thread for a queued job that no searching thread will take. A sleeper is woken for every
// such job. New threads are started one at a time, each by the one before, so a burst of short jobs
// starts few threads while blocked jobs each get their own.
void ThreadPool::wake_or_spawn(std::unique_lock<SpinLock> lock) noexcept {
  if (queued_.load(std::memory_order_relaxed) <= searching_) return;
  if (asleep_ > 0) {
    --asleep_;
    ++searching_;
    lock.unlock();
    {
      const std::lock_guard sleepers(sleep_mutex_);
      ++wakeups_;
    }
    wake_.notify_one();
    return;
  }
  if (searching_ > 0 || threads_ >= most_threads_) return;
  // If the system refuses a new thread, the job waits for a busy thread.
  if (threads_ < allowed_ + helpers_) {
    ++threads_;
    ++searching_;
    lock.unlock();
    spawn();
  } else if (!std::exchange(is_watched_, true)) {
    lock.unlock();
    if (!attempt([this] { std::thread(&ThreadPool::watch, this).detach(); })) return;
    lock.lock();
    is_watched_ = false;
  }
}

/// Runs on its own thread while jobs are queued and the pool is at its present limit. Raises the
/// limit if no job is taken for `stall_time`.
void ThreadPool::watch() noexcept {
  name_this_thread(name_);
  std::unique_lock lock(lock_);
  for (bool stalled = false; head_ != nullptr && !stalled;) {
    const std::size_t before = taken_;
    lock.unlock();
    std::this_thread::sleep_for(stall_time);
    lock.lock();
    stalled = taken_ == before;
  }
  if (head_ != nullptr) allowed_ = threads_ + step_;
  is_watched_ = false;
  wake_or_spawn(std::move(lock));
}

/// Starts a thread that the caller has already counted. On failure, undoes the counts and returns
/// false.
bool ThreadPool::spawn() noexcept {
  if (!attempt([this] { std::thread(&ThreadPool::work, this).detach(); })) return true;
  const std::lock_guard lock(lock_);
  --threads_;
  --searching_;
  return false;
}

void ThreadPool::work() noexcept {
  name_this_thread(name_);
  while (Job* job = next_job()) {
    run_as_current(*job);
    {
      const std::lock_guard lock(lock_);
      ++searching_;
    }
    job->finish();
  }
}

/// Waits for a job. Returns null if the pool has enough idle threads without this one.
Job* ThreadPool::next_job() noexcept {
  for (;;) {
    const bool saw_work =
        spin_until([this] { return queued_.load(std::memory_order_relaxed) > 0; });
    std::unique_lock lock(lock_);
    if (head_) {
      Job* job = pop();
      --searching_;
      wake_or_spawn(std::move(lock));
      return job;
    }
    if (saw_work) continue;
    --searching_;
    if (asleep_ >= most_asleep_) {
      --threads_;
      allowed_ = step_;
      return nullptr;
    }
    ++asleep_;
    lock.unlock();
    sleep();
  }
}

void ThreadPool::sleep() noexcept {
  std::unique_lock lock(sleep_mutex_);
  wake_.wait(lock, [this] { return wakeups_ > 0; });
  --wakeups_;
}

}  // namespace ferry::detail
