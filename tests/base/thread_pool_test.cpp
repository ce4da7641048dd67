#include "base/thread_pool.hpp"

#include <atomic>
#include <functional>
#include <latch>
#include <thread>
#include <vector>

#include <gmock/gmock.h>

namespace ferry::detail {
namespace {

class Task final : public Job {
 public:
  explicit Task(std::function<void()> work) : work_(std::move(work)) {}
  ~Task() override { wait(); }

  void run() noexcept override { work_(); }
  void finish() noexcept override { done_ = true; }

  bool is_done() const { return done_; }
  void wait() const {
    while (!done_) std::this_thread::yield();
  }

 private:
  std::function<void()> work_;
  std::atomic<bool> done_ = false;
};

/// A pool is never destroyed, so the tests share one. It has a single thread.
ThreadPool& pool() {
  static ThreadPool& pool = *new ThreadPool("test", 1, 1);
  pool.start();
  return pool;
}

bool assist(const Task& task) {
  return pool().assist_until(task, [&] { return task.is_done(); });
}

/// Keeps the pool's thread busy until `release`.
class Occupier {
 public:
  Occupier() {
    pool().post(task_);
    started_.wait();
  }

  void release() { released_.count_down(); }

 private:
  std::latch started_{1};
  std::latch released_{1};
  Task task_{[this] {
    started_.count_down();
    released_.wait();
  }};
};

TEST(ThreadPool, ParallelForVisitsEachIndexOnce) {
  std::vector<int> visits(1000);
  ThreadPool::workers().parallel_for(visits.size(), 4, [&](std::size_t i) { ++visits[i]; });
  EXPECT_THAT(visits, testing::Each(1));
}

TEST(ThreadPool, ParallelForNeedsNoFreeWorker) {
  Occupier occupier;
  std::size_t calls = 0;
  pool().parallel_for(5, 2, [&](std::size_t /*index*/) { ++calls; });
  occupier.release();
  EXPECT_EQ(calls, 5);
  Task after_the_idle_helper([] {});
  pool().post(after_the_idle_helper);
}

TEST(ThreadPool, AWaiterRunsItsOwnJob) {
  Occupier occupier;
  std::thread::id runner;
  Task task([&] { runner = std::this_thread::get_id(); });
  pool().post(task);
  EXPECT_TRUE(assist(task));
  occupier.release();
  task.wait();
  EXPECT_EQ(runner, std::this_thread::get_id());
}

TEST(ThreadPool, AWaiterRunsNoOtherJob) {
  Occupier occupier;
  Task other([] {});
  Task mine([] {});
  pool().post(other);
  pool().post(mine);
  EXPECT_FALSE(assist(mine));
  EXPECT_FALSE(other.is_done());
  occupier.release();
}

TEST(ThreadPool, AWaiterHelpsWithItsJobsLoop) {
  std::latch started(1);
  std::latch both_at_once(2);
  Task task([&] {
    started.count_down();
    pool().parallel_for(2, 2, [&](std::size_t /*index*/) { both_at_once.arrive_and_wait(); });
  });
  pool().post(task);
  started.wait();
  while (!assist(task)) std::this_thread::yield();
}

}  // namespace
}  // namespace ferry::detail
