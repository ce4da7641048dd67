#pragma once

#include <array>
#include <cstddef>

namespace ferry::detail {

/// Estimates how often each subject is used, from counts that decay. No one half-life suits both
/// steady favourites and those of the moment, so each subject has a count for several. They are
/// weighted by how well each has lately predicted the uses.
class UseRates {
  static constexpr std::size_t half_lives = 6;
  using PerHalfLife = std::array<double, half_lives>;

 public:
  /// Something that is used.
  class Subject {
    friend class UseRates;
    PerHalfLife counts_{};
    double time_ = 0;  // Of its last use, up to which the counts have decayed.
  };

  UseRates() noexcept { weights_.fill(1.0 / (half_lives + 1)); }

  /// Notes a use, after which `duration` passes. The half-lives are from a quarter of its unit up.
  /// `subjects` is how many there are.
  void record(Subject& subject, double duration, std::size_t subjects) noexcept;

  /// The chance that a use to come is of this subject. Above 0.
  [[nodiscard]] double share(const Subject& subject) const noexcept;

 private:
  static PerHalfLife decayed(PerHalfLife counts, double elapsed) noexcept;

  double time_ = 0;
  PerHalfLife totals_{};
  PerHalfLife weights_{};
  double uniform_weight_ = 1.0 / (half_lives + 1);  // Of the guess that all are equally likely.
  PerHalfLife share_per_count_{};
  double least_share_ = 1;
};

}  // namespace ferry::detail
