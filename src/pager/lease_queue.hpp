#pragma once

#include <chrono>
#include <cstddef>
#include <list>
#include <thread>
#include <unordered_map>

#include "pager/ledger.hpp"

namespace ferry::detail {

/// The threads that wait for leases to be dropped. They go in the order of their coming, so that
/// small requests cannot starve a large one. Whatever may let one go is a change to the ledger.
/// The pager's lock guards it.
class LeaseQueue {
  struct Waiter {
    std::thread::id thread;
    std::size_t bytes;
  };

 public:
  /// The calling thread's place in the queue, for as long as this lives.
  class Place {
   public:
    /// `bytes` is the size of all that it wants to lease, which is within the budget.
    Place(LeaseQueue& queue, std::size_t bytes);
    Place(const Place&) = delete;
    Place& operator=(const Place&) = delete;
    ~Place();

    /// Whether it is first. A thread that holds leases also passes those that do not fit beside the
    /// leases of the waiting threads, since to wait behind one of those could be a deadlock.
    [[nodiscard]] bool has_turn() const noexcept;

   private:
    LeaseQueue& queue_;
    std::list<Waiter>::iterator waiter_;
  };

  /// Throws `InvalidArgument` unless `timeout` is 0 or more.
  LeaseQueue(Ledger& ledger, std::chrono::duration<double> timeout);

  /// How long a thread may wait.
  [[nodiscard]] Clock::duration timeout() const noexcept { return timeout_; }
  [[nodiscard]] bool empty() const noexcept { return waiters_.empty(); }

  /// Leases count as held by the thread that took them, whichever drops them.
  void note_taken(std::thread::id taker, std::size_t bytes);
  void note_dropped(std::thread::id taker, std::size_t bytes) noexcept;

 private:
  Ledger& ledger_;
  const Clock::duration timeout_;
  std::list<Waiter> waiters_;
  std::unordered_map<std::thread::id, std::size_t> held_bytes_;  // None is 0.
};

}  // namespace ferry::detail
