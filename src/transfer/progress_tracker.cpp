#include "transfer/progress_tracker.hpp"

#include "base/stop.hpp"
#include "transfer/task.hpp"

namespace ferry::detail {

void ProgressTracker::check() {
  if (progress_) {
    const std::lock_guard lock(mutex_);
    throw_if(failure_);
  }
  check_not_stopped(stop_);
}

void ProgressTracker::advance(std::size_t bytes) {
  if (!progress_) return;
  const std::lock_guard lock(mutex_);
  done_ += bytes;
  if (!failure_) {
    failure_ = attempt(
        [this] { call_user("the progress callback", [this] { progress_(done_, total_); }); });
  }
  throw_if(failure_);
}

}  // namespace ferry::detail
