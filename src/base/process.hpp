#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

namespace ferry::detail {

/// Identifies the process in which an object was made, to tell whether it was inherited through
/// `fork`. An inherited object's threads are gone, and its locks may be held for ever.
class ForkStamp {
 public:
  [[nodiscard]] bool inherited() const noexcept { return forks_ != forks(); }

  /// Called in the child of each `fork`.
  static void note_fork() noexcept { fork_count.fetch_add(1, std::memory_order_relaxed); }

 private:
  static std::uint32_t forks() noexcept { return fork_count.load(std::memory_order_relaxed); }

  static std::atomic<std::uint32_t> fork_count;
  std::uint32_t forks_ = forks();
};

/// Shared state that is made on first use, and made afresh in a forked child. It is never
/// destroyed, so threads and static handles may go on using it while the process exits.
template <class T>
class ProcessLocal {
 public:
  /// Threads that race for the first use may each construct a `T`; all but one are destroyed.
  template <class... Args>
  T& get(Args&&... args) {
    Instance* current = instance_.load(std::memory_order_acquire);
    if (current && !current->fork_stamp.inherited()) [[likely]] {
      return current->value;
    }
    std::unique_ptr<Instance> fresh(new Instance{T(std::forward<Args>(args)...), {}, current});
    if (instance_.compare_exchange_strong(current, fresh.get())) current = fresh.release();
    return current->value;
  }

 private:
  struct Instance {
    T value;
    ForkStamp fork_stamp;
    /// Keeps the parent process's instance reachable, so that leak checkers do not report it.
    Instance* of_parent;
  };

  std::atomic<Instance*> instance_ = nullptr;
};

}  // namespace ferry::detail
