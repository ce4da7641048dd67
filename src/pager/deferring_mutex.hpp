#pragma once

#include <list>
#include <mutex>
#include <utility>

#include <ferry/stream.hpp>

namespace ferry::detail {

/// A mutex whose holder can defer work that may block until the mutex is unlocked.
class DeferringMutex {
 public:
  using Tasks = std::list<Stream::Task>;

  void lock() { mutex_.lock(); }

  void unlock() noexcept {
    Tasks tasks = std::exchange(deferred_, {});
    mutex_.unlock();
    for (; !tasks.empty(); tasks.pop_front()) tasks.front()();
  }

  /// Makes this thread run `tasks` right after it unlocks. They must not throw. The argument is a
  /// list so that the caller can allocate beforehand, and this call cannot fail.
  void defer(Tasks tasks) noexcept { deferred_.splice(deferred_.end(), tasks); }

 private:
  std::mutex mutex_;
  Tasks deferred_;
};

}  // namespace ferry::detail
