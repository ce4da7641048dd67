#pragma once

#include <cstddef>
#include <limits>
#include <memory>

#include <ferry/pager.hpp>

#include "pager/cycle_predictor.hpp"
#include "pager/use_rates.hpp"

namespace ferry::detail {

/// Guesses when each group will next be used. The pager evicts the one that is needed last, and
/// fetches ahead along the forecast. It is called under the pager's lock, and the time that a call
/// takes does not grow with the number of groups.
class ResidencyPolicy {
 public:
  /// What the policies remember about one group.
  struct Subject : CyclePredictor::Subject {
    bool was_used = false;
    int credit = 0;  ///< Rises while its uses come as they were guessed.
    UseRates::Subject rate;
  };

  struct Forecast {
    std::size_t uses = 0;         ///< How many steps `upcoming` can look ahead.
    std::size_t cycle_bytes = 0;  ///< Of one round of the groups, if that is known.
    bool is_cycle = false;        ///< Whether most uses come as they are foreseen.
  };

  static constexpr double never = std::numeric_limits<double>::infinity();

  /// Throws `InvalidArgument` for a value that is none of the enumerators.
  static std::unique_ptr<ResidencyPolicy> make(PagerPolicy policy, std::size_t budget);
  virtual ~ResidencyPolicy() = default;

  /// Notes a use of `bytes`. `subjects` is how many there are.
  virtual void record(Subject& subject, std::size_t bytes, std::size_t subjects) = 0;
  /// Called before a subject is destroyed.
  virtual void forget(Subject& /*subject*/) noexcept {}

  /// How many uses are expected before the subject's next. Of those that are `never` expected, the
  /// least recently used is evicted first.
  [[nodiscard]] virtual double distance(const Subject& subject) const noexcept = 0;

  [[nodiscard]] virtual Forecast forecast() const noexcept { return {}; }
  /// What will be used after `steps` others. Null if that is too uncertain to fetch.
  [[nodiscard]] virtual Subject* upcoming(std::size_t /*steps*/) const noexcept { return nullptr; }
};

}  // namespace ferry::detail
