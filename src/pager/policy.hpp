#pragma once

#include <cstddef>
#include <limits>
#include <memory>

#include <ferry/pager.hpp>

#include "pager/cycle_predictor.hpp"
#include "pager/use_rates.hpp"

namespace ferry::detail {

/// Predicts when each group will next be used. The pager evicts the group that is needed last, and
/// prefetches in the predicted order. A policy is called under the pager's lock, and the time that
/// a call takes does not grow with the number of groups.
class ResidencyPolicy {
 public:
  /// What the policies remember about one group.
  struct Subject : CyclePredictor::Subject {
    bool was_used = false;
    int credit = 0;  ///< Rises when a use of the group was predicted correctly.
    UseRates::Subject rate;
  };

  struct Prediction {
    std::size_t uses = 0;         ///< How many steps `upcoming` can look ahead.
    std::size_t cycle_bytes = 0;  ///< The size of one full cycle of uses, or 0 if unknown.
    bool is_cycle = false;        ///< Whether most uses are predicted correctly.
  };

  static constexpr double never = std::numeric_limits<double>::infinity();

  /// Throws `InvalidArgument` for a value that is none of the enumerators.
  static std::unique_ptr<ResidencyPolicy> make(PagerPolicy policy, std::size_t budget);
  virtual ~ResidencyPolicy() = default;

  /// Records a use of a subject whose size is `bytes`. `subjects` is the total number of subjects.
  virtual void record(Subject& subject, std::size_t bytes, std::size_t subjects) = 0;
  /// Must be called before a subject is destroyed.
  virtual void forget(Subject& /*subject*/) noexcept {}

  /// The number of uses that are expected before the subject's next use. Among subjects at distance
  /// `never`, the least recently used is evicted first.
  [[nodiscard]] virtual double distance(const Subject& subject) const noexcept = 0;

  [[nodiscard]] virtual Prediction prediction() const noexcept { return {}; }
  /// The subject that will be used after `steps` others. Null if that is too uncertain to prefetch.
  [[nodiscard]] virtual Subject* upcoming(std::size_t /*steps*/) const noexcept { return nullptr; }
};

}  // namespace ferry::detail
