#include "kernels/effort.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>

#include <sched.h>

#include "base/error.hpp"
#include "kernels/openmp_team.hpp"
#include "kernels/thread_pool.hpp"

namespace ferry::kernels {
namespace {

using detail::Clock;
using detail::FunctionRef;

/// Numbered pieces of work, dealt into one queue for each thread. A thread empties its own queue
/// and then the others', so one that comes late or not at all holds up nobody.
class Pieces {
 public:
  Pieces(std::size_t threads, std::size_t pieces_each) noexcept
      : queues_(std::min(threads, most_queues)), length_(threads * pieces_each / queues_) {
    for (std::size_t queue = 0; queue < queues_; ++queue) counters_[queue].taken = 0;
  }

  [[nodiscard]] std::size_t count() const noexcept { return queues_ * length_; }

  /// Runs pieces until none is left. A thread that gives the same `preferred` number for each copy
  /// gets the same part of the buffers, which its cache may still hold.
  void take_part(std::size_t preferred, FunctionRef<void(std::size_t)> run) noexcept {
    std::size_t own = preferred % queues_;
    for (std::size_t tries = 1; tries < queues_ && taken(own) > 0; ++tries) own = after(own);
    for (std::size_t i = 0, queue = own; i < queues_; ++i, queue = after(queue)) {
      while (taken(queue) < length_) {
        const std::size_t piece = __atomic_fetch_add(&counters_[queue].taken, 1, __ATOMIC_RELAXED);
        if (piece < length_) run(queue * length_ + piece);
      }
    }
  }

 private:
  static constexpr std::size_t most_queues = 64;

  // Not a `std::atomic`, whose constructor would write all 64 cache lines for every copy.
  struct alignas(cache_line) Counter {
    std::size_t taken;
  };

  std::size_t after(std::size_t queue) const noexcept {
    return queue + 1 < queues_ ? queue + 1 : 0;
  }
  std::size_t taken(std::size_t queue) const noexcept {
    return __atomic_load_n(&counters_[queue].taken, __ATOMIC_RELAXED);
  }

  const std::size_t queues_;
  const std::size_t length_;
  std::array<Counter, most_queues> counters_;
};

/// Workers change roles from one copy to the next, so a part belongs to a core, not to a thread.
std::size_t current_core() noexcept {
#ifdef __linux__
  return static_cast<std::size_t>(sched_getcpu());
#else
  return 0;
#endif
}

/// When work that was worth sharing last ended. Workers stay awake for `spin_time` after that.
constinit std::atomic<Clock::time_point> last_end;

}  // namespace

void Effort::share(std::size_t count,
                   FunctionRef<void(std::size_t, std::size_t)> body) const noexcept {
  const auto fence = [this] {
    if (store() == Store::Streaming) machine_.kernels->fence();
  };
  const std::size_t worthwhile = std::max<std::size_t>(work_ / machine_.thread_bytes, 1);
  // Threads join one by one, so each costs as much as the last and saves less.
  const auto best = static_cast<std::size_t>(std::sqrt(2 * static_cast<double>(worthwhile)));
  const std::size_t threads = std::min({machine_.threads, best, count});
  if (threads <= 1) {
    body(0, count);
    return fence();
  }

  constexpr std::size_t most_pieces_each = 32;
  Pieces pieces(threads, std::min({worthwhile / threads, count / threads, most_pieces_each}));
  const auto start_of = [count, total = pieces.count()](std::size_t piece) {
    return piece * (count / total) + std::min(piece, count % total);
  };
  const auto take_part = [&](std::size_t preferred) {
    pieces.take_part(preferred,
                     [&](std::size_t piece) { body(start_of(piece), start_of(piece + 1)); });
    fence();
  };

  const auto as_member = [&](std::size_t member) {
    if (member < threads) take_part(member);
  };
  if (run_on_openmp_team(machine_.threads, as_member)) return;

  // Waking a worker costs the caller microseconds, and short work is over before it arrives. That
  // pays only in a run of copies, whose later ones find it awake.
  constexpr std::size_t least_to_wake = 16;
  const bool wants_workers =
      worthwhile >= least_to_wake ||
      Clock::now() - last_end.load(std::memory_order_relaxed) < detail::spin_time;
  detail::ThreadPool* pool = nullptr;  // With no memory to make it, this thread does it all.
  if (wants_workers) detail::attempt([&] { pool = &detail::ThreadPool::workers(); });
  if (pool) {
    pool->parallel_for(threads, threads, [&](std::size_t /*call*/) { take_part(current_core()); });
  } else {
    take_part(0);
  }
  last_end.store(Clock::now(), std::memory_order_relaxed);
}

}  // namespace ferry::kernels
