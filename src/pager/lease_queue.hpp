#pragma once

#include <chrono>
#include <cstddef>
#include <list>
#include <thread>
#include <unordered_map>

#include "pager/ledger.hpp"

namespace ferry::detail {

/// The threads that wait for leases to be dropped. They are served first come, first served, so
/// that small requests cannot starve a large one. Anything that may unblock a waiter is signalled
/// as a change to the ledger. Guarded by the pager's lock.
class LeaseQueue {
  struct Waiter {
    std::thread::id thread;
    std::size_t bytes;
  };

 public:
  /// Keeps the calling thread in the queue for as long as this object lives.
  class Place {
   public:
    /// `bytes` is the total size that the thread wants to lease. It must be within the budget.
    Place(LeaseQueue& queue, std::size_t bytes);
    Place(const Place&) = delete;
    Place& operator=(const Place&) = delete;
    ~Place();

    /// Whether this thread is first in the queue. A thread that holds leases also overtakes waiters
    /// whose requests do not fit beside the leases that waiting threads hold, and those that
    /// are queued behind such a waiter, because waiting behind them could deadlock.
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

  /// A lease counts as held by the thread that took it, whichever thread drops it.
  void note_taken(std::thread::id taker, std::size_t bytes);
  void note_dropped(std::thread::id taker, std::size_t bytes) noexcept;

 private:
  Ledger& ledger_;
  const Clock::duration timeout_;
  std::list<Waiter> waiters_;
  std::unordered_map<std::thread::id, std::size_t> held_bytes_;  // Has no entry of 0.
};

}  // namespace ferry::detail
