#include "runtime/interval.hpp"

#include <cmath>
#include <mutex>

#include "runtime/internal.hpp"
#include "runtime/open_device.hpp"
#include "runtime/timeline.hpp"

namespace ferry {
namespace detail {

using std::chrono::nanoseconds;

/// A barrier that records when the stream reached it: by a timed marker if the device has a clock,
/// else by the host's clock. Work after a host timestamp is not issued before the timestamp is
/// taken.
// NOLINTNEXTLINE(misc-use-internal-linkage): `Interval`, which a header names, has members of it
class Timestamp final : public Operation {
 public:
  explicit Timestamp(const Timeline& timeline)
      : Operation(timeline, has_clock(timeline) ? Lane::Queue : Lane::Instant) {
    allow_eager();
  }

  /// Both timestamps must be complete.
  [[nodiscard]] std::chrono::duration<double> since(const Timestamp& start) const {
    if (lane() != Lane::Queue) return time_ - start.time_;
    device()->check_not_inherited();
    return device()->guard([&] { return marker_->since(*start.marker_); });
  }

 private:
  static bool has_clock(const Timeline& timeline) noexcept {
    return timeline.is_queued() && timeline.device().description().info.clock != TimingClock::Host;
  }

  bool is_timed() const noexcept override { return true; }

  void release(const Failure& /*failure*/) noexcept override {
    time_ = Clock::now();
    marker_ = marker();
  }

  Clock::time_point time_;
  std::shared_ptr<backend::Marker> marker_;
};

class Interval {
 public:
  Interval() = default;
  Interval(std::shared_ptr<Timestamp> start, std::shared_ptr<Timestamp> end)
      : event_(Internal::make<Event>(end)), start_(std::move(start)), end_(std::move(end)) {}

  [[nodiscard]] const Event& event() const noexcept { return event_; }

  /// Returns the duration. Only the first call asks the clock, and later calls repeat its answer or
  /// error. The event must be complete.
  nanoseconds resolve() {
    const std::lock_guard lock(mutex_);
    if (end_) {
      failure_ = attempt([this] { elapsed_ = measure(); });
      start_ = end_ = nullptr;
    }
    throw_if(failure_);
    return elapsed_;
  }

 private:
  [[nodiscard]] nanoseconds measure() const {
    throw_if(start_->failure());  // The stream may have been recovered in between.
    const std::chrono::duration<double> time = end_->since(*start_);
    if (std::isnan(time.count()) || time.count() < 0 || time >= nanoseconds::max()) {
      fail(ErrorCode::InvalidState, "elapsed: ", end_->device()->device(), " reported a time of ",
           time.count(), " seconds");
    }
    return std::chrono::round<nanoseconds>(time);
  }

  const Event event_;
  std::mutex mutex_;  // Guards everything below.
  std::shared_ptr<Timestamp> start_;
  std::shared_ptr<Timestamp> end_;
  nanoseconds elapsed_{};
  Failure failure_;
};

TimedEvaluation time_work(Timeline& timeline, FunctionRef<void()> submit_work) {
  auto start = std::make_shared<Timestamp>(timeline);
  auto end = std::make_shared<Timestamp>(timeline);
  auto interval = std::make_shared<Interval>(start, end);
  timeline.submit(std::move(start));
  submit_work();
  timeline.submit(std::move(end));
  return Internal::make<TimedEvaluation>(std::move(interval));
}

TimedEvaluation empty_interval() {
  return Internal::make<TimedEvaluation>(std::make_shared<Interval>());
}

}  // namespace detail

Event TimedEvaluation::event() const { return detail::alive(interval_, "TimedEvaluation").event(); }

std::chrono::nanoseconds TimedEvaluation::elapsed() const {
  synchronize();
  return interval_->resolve();
}

std::optional<std::chrono::nanoseconds> TimedEvaluation::try_elapsed() const {
  return is_complete() ? std::optional(interval_->resolve()) : std::nullopt;
}

std::string to_string(const TimedEvaluation& timing) {
  return detail::describe("TimedEvaluation", [&] { return timing.event().status(); });
}

}  // namespace ferry
