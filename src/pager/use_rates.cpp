#include "pager/use_rates.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace ferry::detail {
namespace {

/// Each further half-life is a quarter of the one before.
constexpr double longest_half_life = 256;

/// How far one use moves the weights towards the half-lives that predicted it.
constexpr double learning_rate = 1.0 / 16;
/// Weights stay above this, so that a half-life which has predicted badly can recover.
constexpr double least_weight = 1.0 / 1024;

/// A smaller decay factor is taken as 0, since arithmetic on subnormal numbers is slow.
constexpr double least_factor = 1e-30;

}  // namespace

UseRates::PerHalfLife UseRates::decayed(PerHalfLife counts, double elapsed) noexcept {
  double factor = std::exp2(-elapsed / longest_half_life);
  for (double& count : counts) {
    if (factor < least_factor) factor = 0;
    count *= factor;
    factor *= factor;
    factor *= factor;
  }
  return counts;
}

void UseRates::record(Subject& subject, double duration, std::size_t subjects) noexcept {
  PerHalfLife counts = decayed(subject.counts_, time_ - subject.time_);

  // One step of expectation-maximisation for the weights of a mixture.
  const double predicted =
      std::inner_product(counts.begin(), counts.end(), share_per_count_.begin(), least_share_);
  const auto learn = [predicted](double& weight, double its_part) {
    weight = std::max(least_weight, weight + learning_rate * (its_part / predicted - weight));
  };
  learn(uniform_weight_, least_share_);
  for (std::size_t i = 0; i < half_lives; ++i) learn(weights_[i], counts[i] * share_per_count_[i]);

  for (std::size_t i = 0; i < half_lives; ++i) {
    ++counts[i];
    ++totals_[i];
  }
  subject.counts_ = counts;
  subject.time_ = time_;

  time_ += duration;
  totals_ = decayed(totals_, duration);
  least_share_ = uniform_weight_ / static_cast<double>(subjects);
  for (std::size_t i = 0; i < half_lives; ++i) share_per_count_[i] = weights_[i] / totals_[i];
}

double UseRates::share(const Subject& subject) const noexcept {
  const PerHalfLife counts = decayed(subject.counts_, time_ - subject.time_);
  return std::inner_product(counts.begin(), counts.end(), share_per_count_.begin(), least_share_);
}

}  // namespace ferry::detail
