#pragma once

#include <array>
#include <cstddef>

namespace ferry::detail {

/// Estimates how often each subject is used, from counts that decay over time. No single half-life
/// suits both steady and short-lived favourites, so each subject has a count for each of several.
/// The counts are weighted by how well each half-life has predicted recent uses.
class UseRates {
  static constexpr std::size_t half_lives = 6;
  using PerHalfLife = std::array<double, half_lives>;

 public:
  /// The state that is kept for each thing whose uses are counted.
  class Subject {
    friend class UseRates;
    PerHalfLife counts_{};
    double time_ = 0;  // The time of its last use, up to which `counts_` have decayed.
  };

  UseRates() noexcept { weights_.fill(1.0 / (half_lives + 1)); }

  /// Records a use, and then advances the time by `duration`. In that unit, the half-lives run from
  /// 1/4 to 256. `subjects` is the total number of subjects.
  void record(Subject& subject, double duration, std::size_t subjects) noexcept;

  /// The estimated probability that a future use is of this subject. Always above 0.
  [[nodiscard]] double share(const Subject& subject) const noexcept;

 private:
  static PerHalfLife decayed(PerHalfLife counts, double elapsed) noexcept;

  double time_ = 0;
  PerHalfLife totals_{};
  PerHalfLife weights_{};
  // The weight of the guess that all subjects are equally likely.
  double uniform_weight_ = 1.0 / (half_lives + 1);
  PerHalfLife share_per_count_{};
  double least_share_ = 1;
};

}  // namespace ferry::detail
