#include "pager/lease_queue.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"

namespace ferry::detail {
namespace {

Clock::duration checked_timeout(std::chrono::duration<double> timeout) {
  if (std::isnan(timeout.count()) || timeout.count() < 0) {
    fail(ErrorCode::InvalidArgument, "Pager: the lease timeout is ", timeout.count(),
         " s but must be 0 or more");
  }
  // This keeps a deadline within the clock's range.
  constexpr std::chrono::duration<double> longest = std::chrono::years(100);
  return std::chrono::ceil<Clock::duration>(std::min(timeout, longest));
}

}  // namespace

LeaseQueue::Place::Place(LeaseQueue& queue, std::size_t bytes)
    : queue_(queue),
      waiter_(queue.waiters_.insert(queue.waiters_.end(), {std::this_thread::get_id(), bytes})) {
  queue_.ledger_.note_change();
}

LeaseQueue::Place::~Place() {
  queue_.waiters_.erase(waiter_);
  queue_.ledger_.note_change();
}

bool LeaseQueue::Place::has_turn() const noexcept {
  if (!queue_.held_bytes_.contains(waiter_->thread)) return waiter_ == queue_.waiters_.begin();
  std::size_t held_by_waiters = 0;
  for (const Waiter& waiter : queue_.waiters_) {
    const auto held = queue_.held_bytes_.find(waiter.thread);
    if (held != queue_.held_bytes_.end()) held_by_waiters += held->second;
  }
  return std::all_of(queue_.waiters_.begin(), waiter_, [&](const Waiter& earlier) {
    const bool only_waits_its_turn =
        &earlier != &queue_.waiters_.front() && !queue_.held_bytes_.contains(earlier.thread);
    return only_waits_its_turn || held_by_waiters > queue_.ledger_.device.budget - earlier.bytes;
  });
}

LeaseQueue::LeaseQueue(Ledger& ledger, std::chrono::duration<double> timeout)
    : ledger_(ledger), timeout_(checked_timeout(timeout)) {}

void LeaseQueue::note_taken(std::thread::id taker, std::size_t bytes) {
  if (timeout_.count() > 0 && bytes > 0) held_bytes_[taker] += bytes;
}

void LeaseQueue::note_dropped(std::thread::id taker, std::size_t bytes) noexcept {
  const auto held = held_bytes_.find(taker);
  if (held == held_bytes_.end()) return;
  held->second -= bytes;
  if (held->second == 0) held_bytes_.erase(held);
}

}  // namespace ferry::detail
