#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

namespace ferry::kernels {

/// Predicts from recent copies whether a second thread would shorten a copy of a few microseconds.
///
/// No fixed threshold works. One core's speed differs threefold between processors, and so does the
/// time to reach another core, which in a virtual machine also changes from second to second. Times
/// are in nanoseconds.
class SharingModel {
 public:
  [[nodiscard]] bool sharing_pays(double work) const noexcept {
    return trials_alone_ == 0 && time_alone(work) / 2 > overhead_;
  }

  void record_alone(double work, double time) noexcept {
    record_rate(work, time);
    rate_alone_ = std::min(rates_[0], rates_[1]);
    if (trials_alone_ > 0) --trials_alone_;
    /// The estimate decays, so that sharing is tried again once in some hundreds of copies.
    overhead_ *= 1 - 0x1p-12;
  }

  /// `own_work` and `own_time` describe the calling thread's part of the copy.
  void record_shared(double work, double time, std::size_t threads, double own_work,
                     double own_time) noexcept {
    if (own_work > 0) record_rate(own_work, own_time);
    const double overhead = time - time_alone(work) / static_cast<double>(threads);
    // Bounded steps make the estimate follow the median, so one woken or interrupted thread changes
    // it little.
    overhead_ = std::clamp(overhead, overhead_ * 0.875, overhead_ * 1.125);
    overhead_ = std::clamp(overhead_, least_overhead, most_overhead);

    // Sharing can slow the caller's own part, as when the data passes between distant cores. The
    // slow rate would make sharing look worthwhile, so after several losses in a row the next
    // copies are made alone.
    losses_ = time > work * rate_alone_ ? losses_ + 1 : 0;
    if (losses_ < most_losses) return;
    losses_ = 0;
    trials_alone_ = rates_.size();
  }

 private:
  static constexpr double least_overhead = 250;
  static constexpr double most_overhead = 8000;
  static constexpr std::size_t most_losses = 4;

  void record_rate(double work, double time) noexcept { rates_ = {time / work, rates_[0]}; }

  /// Uses the faster of the last two copies, because one of them may have had to fetch from another
  /// core's cache.
  [[nodiscard]] double time_alone(double work) const noexcept {
    return work * std::min(rates_[0], rates_[1]);
  }

  std::array<double, 2> rates_{};  // Time per unit of work, in the last two copies.
  double overhead_ = 1000;         // What sharing adds to a copy's ideal time.
  double rate_alone_ = 0;          // The rate last seen with no sharing.
  std::size_t losses_ = 0;         // Shared copies in a row that were slower than `rate_alone_`.
  std::size_t trials_alone_ = 0;
};

}  // namespace ferry::kernels
