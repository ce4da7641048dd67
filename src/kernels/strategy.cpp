#include "kernels/strategy.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <thread>
#include <utility>

#include <sched.h>

#include "base/error.hpp"
#include "base/thread_pool.hpp"
#include "kernels/float_mode.hpp"
#include "kernels/kernels.hpp"
#include "kernels/openmp_team.hpp"
#include "kernels/pieces.hpp"
#include "kernels/sharing_model.hpp"

namespace ferry::kernels {
namespace {

using detail::Clock;
using Fence = void (*)() noexcept;

/// A part of a copy is assigned to a core, not to a thread, because workers change roles from one
/// copy to the next.
std::size_t current_core() noexcept {
#ifdef __linux__
  return static_cast<std::size_t>(sched_getcpu());
#else
  return 0;
#endif
}

/// When the last copy that was large enough to share ended. Workers stay awake for `spin_time`
/// after that.
constinit std::atomic<Clock::time_point> last_end;

constinit thread_local bool is_single_threaded = false;

double nanoseconds(Clock::duration duration) noexcept {
  return std::chrono::duration<double, std::nano>(duration).count();
}

/// The state of one copy that several threads share. What they read lies together, because each
/// cache line that they fetch from the caller's core delays their start.
class alignas(cache_line) SharedWork {
 public:
  SharedWork(CopyStrategy::Body body, std::size_t count, Fence fence, std::size_t threads,
             std::size_t pieces_each) noexcept
      : body_(body),
        count_(count),
        fence_(fence),
        threads_(threads),
        pieces_(threads, pieces_each) {}

  /// Returns false, having done nothing, if no other thread is available in time.
  bool try_run(std::size_t most_threads, bool may_wake) noexcept {
    const auto as_member = [this](std::size_t member) {
      if (member < threads_) take_part(member);
    };
    if (run_on_openmp_team(most_threads, as_member)) return true;
    detail::ThreadPool* pool = nullptr;
    if (may_wake) detail::attempt([&] { pool = &detail::ThreadPool::workers(); });
    if (!pool) return false;
    pool->parallel_for(threads_, threads_,
                       [this](std::size_t /*call*/) { take_part(current_core()); });
    return true;
  }

  /// The fraction of the work that the calling thread did, and the time that this took.
  [[nodiscard]] double own_share() const noexcept {
    return static_cast<double>(own_pieces_) / static_cast<double>(pieces_.count());
  }
  [[nodiscard]] Clock::duration own_time() const noexcept { return own_time_; }

 private:
  void take_part(std::size_t preferred) noexcept {
    const DefaultFloatMode float_mode;
    const bool is_caller = std::this_thread::get_id() == caller_;
    const Clock::time_point start = is_caller ? Clock::now() : Clock::time_point();
    const auto start_of = [this, total = pieces_.count()](std::size_t piece) {
      return piece * (count_ / total) + std::min(piece, count_ % total);
    };
    pieces_.take_part(preferred, [&](std::size_t first, std::size_t last) {
      body_(start_of(first), start_of(last));
      if (!is_caller) return;
      own_pieces_ += last - first;
      own_time_ = Clock::now() - start;
    });
    if (fence_) fence_();
  }

  const CopyStrategy::Body body_;
  const std::size_t count_;
  const Fence fence_;
  const std::size_t threads_;
  const std::thread::id caller_ = std::this_thread::get_id();
  Pieces pieces_;
  std::size_t own_pieces_ = 0;
  Clock::duration own_time_{};
};

}  // namespace

SingleThreaded::SingleThreaded(bool applies) noexcept
    : outer_(std::exchange(is_single_threaded, is_single_threaded || applies)) {}

SingleThreaded::~SingleThreaded() { is_single_threaded = outer_; }

void CopyStrategy::share(std::size_t count, Body body) const noexcept {
  const Fence fence = store() == Store::Streaming ? machine_.kernels->fence : nullptr;
  const auto run_alone = [&] {
    body(0, count);
    if (fence) fence();
  };
  const std::size_t worthwhile = std::max<std::size_t>(work_ / machine_.thread_bytes, 1);
  // Threads join one by one. Each costs as much as the one before and saves less, so the best
  // number grows with the square root of the work.
  const auto best = static_cast<std::size_t>(std::sqrt(2 * static_cast<double>(worthwhile)));
  const std::size_t threads = std::min({machine_.threads, best, count});
  if (threads <= 1 || is_single_threaded) return run_alone();

  static constinit thread_local SharingModel model;
  const auto work = static_cast<double>(work_);
  const Clock::time_point start = Clock::now();
  // Waking a worker costs the caller microseconds, and a short copy is over before the worker
  // arrives. So short copies wake workers only in a series, where the later copies find them awake.
  constexpr std::size_t least_to_wake = 16;
  const bool may_wake = worthwhile >= least_to_wake ||
                        start - last_end.load(std::memory_order_relaxed) < detail::spin_time;
  constexpr std::size_t most_pieces_each = 64;
  SharedWork shared(body, count, fence, threads,
                    std::min({worthwhile / threads, count / threads, most_pieces_each}));
  const bool is_shared =
      (!fits_core_ || model.sharing_pays(work)) && shared.try_run(machine_.threads, may_wake);
  if (!is_shared) run_alone();

  const Clock::time_point end = Clock::now();
  last_end.store(end, std::memory_order_relaxed);
  if (!fits_core_) return;
  if (is_shared) {
    model.record_shared(work, nanoseconds(end - start), threads, work * shared.own_share(),
                        nanoseconds(shared.own_time()));
  } else {
    model.record_alone(work, nanoseconds(end - start));
  }
}

}  // namespace ferry::kernels
