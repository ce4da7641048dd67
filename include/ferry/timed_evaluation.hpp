#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include <ferry/detail/fwd.hpp>
#include <ferry/event.hpp>

#pragma GCC visibility push(default)

namespace ferry {

/// The timing of some work on a stream, from `Stream::timed` or `async_eval_timed`. The interval
/// starts after the stream's earlier work, and ends when the measured work has run. If that work
/// failed, every function here but `event` throws its error.
class TimedEvaluation {
 public:
  /// Returns an event that completes at the end of the interval.
  [[nodiscard]] Event event() const;

  /// Returns whether the interval has ended, without blocking.
  [[nodiscard]] bool is_complete() const { return event().is_complete(); }

  /// Blocks until the interval has ended, without reading the clock.
  void synchronize() const { event().synchronize(); }

  /// Blocks until the interval has ended, and returns its length. Every call returns the same
  /// value.
  [[nodiscard]] std::chrono::nanoseconds elapsed() const;

  /// Returns the length of the interval, or nothing if it has not ended. Never blocks.
  [[nodiscard]] std::optional<std::chrono::nanoseconds> try_elapsed() const;

 private:
  friend struct detail::Internal;
  explicit TimedEvaluation(std::shared_ptr<detail::Interval> interval) noexcept
      : interval_(std::move(interval)) {}

  std::shared_ptr<detail::Interval> interval_;
};

/// Describes the timing as text, without blocking.
[[nodiscard]] std::string to_string(const TimedEvaluation& timing);

}  // namespace ferry

#pragma GCC visibility pop
