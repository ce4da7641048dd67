#pragma once

#include <list>
#include <mutex>
#include <utility>

#include <ferry/stream.hpp>

namespace ferry::detail {

/// A mutex whose holder can put off work that may block until it has unlocked.
class DeferringMutex {
 public:
  using Tasks = std::list<Stream::Task>;

  void lock() { mutex_.lock(); }

  void unlock() noexcept {
    Tasks tasks = std::exchange(deferred_, {});
    mutex_.unlock();
    for (; !tasks.empty(); tasks.pop_front()) tasks.front()();
  }

  /// Has this thread run the tasks as it unlocks. They must not throw. Taking a list lets a caller
  /// allocate before it commits to them.
  void defer(Tasks tasks) noexcept { deferred_.splice(deferred_.end(), tasks); }

 private:
  std::mutex mutex_;
  Tasks deferred_;
};

}  // namespace ferry::detail
