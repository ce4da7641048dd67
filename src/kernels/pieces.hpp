#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

#include "kernels/kernel_set.hpp"

namespace ferry::kernels {

/// Numbered pieces of work, divided into one queue for each thread. A thread empties its own queue
/// and then the others', so a thread that comes late or not at all delays nobody.
class Pieces {
 public:
  Pieces(std::size_t threads, std::size_t pieces_each) noexcept
      : queues_(std::min(threads, most_queues)), length_(threads * pieces_each / queues_) {
    for (std::size_t queue = 0; queue < queues_; ++queue) counters_[queue].taken = 0;
  }

  [[nodiscard]] std::size_t count() const noexcept { return queues_ * length_; }

  /// Calls `run(first, last)` for ranges of pieces until none is left. A thread that gives the same
  /// `preferred` number for each copy gets the same part of the buffers, which its cache may hold.
  template <class Run>
  void take_part(std::size_t preferred, const Run& run) noexcept {
    std::size_t own = preferred % queues_;
    for (std::size_t tries = 1; tries < queues_ && taken(own) > 0; ++tries) own = after(own);
    for (std::size_t i = 0, queue = own; i < queues_; ++i, queue = after(queue)) {
      // Each atomic claim waits for the thread's earlier stores, so the thread claims half of what
      // is left at a time.
      for (std::size_t first = taken(queue); first < length_;) {
        const std::size_t last = length_ - (length_ - first) / 2;
        if (__atomic_compare_exchange_n(&counters_[queue].taken, &first, last, false,
                                        __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
          run(queue * length_ + first, queue * length_ + last);
          first = last;
        }
      }
    }
  }

 private:
  static constexpr std::size_t most_queues = 64;

  // The counter is not a `std::atomic`, whose constructor would write all 64 cache lines for every
  // copy.
  struct alignas(cache_line) Counter {
    std::size_t taken;
  };

  [[nodiscard]] std::size_t after(std::size_t queue) const noexcept {
    return queue + 1 < queues_ ? queue + 1 : 0;
  }
  [[nodiscard]] std::size_t taken(std::size_t queue) const noexcept {
    return __atomic_load_n(&counters_[queue].taken, __ATOMIC_RELAXED);
  }

  const std::size_t queues_;
  const std::size_t length_;
  std::array<Counter, most_queues> counters_;
};

}  // namespace ferry::kernels
