#include "pager/policy.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"

namespace ferry::detail {
namespace {

double as_distance(std::size_t steps) noexcept {
  return steps == CyclePredictor::never ? ResidencyPolicy::never : static_cast<double>(steps);
}

class RecencyPolicy final : public ResidencyPolicy {
 public:
  void record(Subject& /*subject*/, std::size_t /*bytes*/, std::size_t /*subjects*/) override {}
  [[nodiscard]] double distance(const Subject& /*subject*/) const noexcept override {
    return never;
  }
};

class FrequencyPolicy final : public ResidencyPolicy {
 public:
  explicit FrequencyPolicy(std::size_t budget) noexcept : budget_(static_cast<double>(budget)) {}

  /// Time is measured in bytes used, divided by the budget, so a larger cache remembers for longer.
  void record(Subject& subject, std::size_t bytes, std::size_t subjects) override {
    rates_.record(subject.rate, bytes == 0 ? 0 : static_cast<double>(bytes) / budget_, subjects);
  }
  [[nodiscard]] double distance(const Subject& subject) const noexcept override {
    return std::max(1.0, 1 / rates_.share(subject.rate));
  }

 private:
  const double budget_;
  UseRates rates_;
};

class SequencePolicy final : public ResidencyPolicy {
 public:
  void record(Subject& subject, std::size_t bytes, std::size_t subjects) override {
    predictor_.record(subject, bytes, subjects);
  }
  void forget(Subject& subject) noexcept override { predictor_.forget(subject); }

  [[nodiscard]] double distance(const Subject& subject) const noexcept override {
    return as_distance(predictor_.distance(subject));
  }
  [[nodiscard]] Prediction prediction() const noexcept override {
    return {predictor_.period(), predictor_.period_bytes(), predictor_.period() > 0};
  }
  [[nodiscard]] Subject* upcoming(std::size_t steps) const noexcept override {
    return static_cast<Subject*>(predictor_.ahead(steps));
  }

  [[nodiscard]] const CyclePredictor& predictor() const noexcept { return predictor_; }

 private:
  CyclePredictor predictor_;
};

/// Uses the sequence policy while that predicts nearly every use. Otherwise it uses frequency,
/// except for *regular* groups: those whose own uses are predicted correctly, such as the dense
/// layers between experts.
class AutoPolicy final : public ResidencyPolicy {
 public:
  explicit AutoPolicy(std::size_t budget) noexcept : frequency_(budget) {}

  void record(Subject& subject, std::size_t bytes, std::size_t subjects) override {
    // A group's first use cannot be predicted, however strict the order is, so it is not scored.
    if (std::exchange(subject.was_used, true) && guessed_uses() > 0) score(subject);
    sequence_.record(subject, bytes, subjects);
    frequency_.record(subject, bytes, subjects);
    uses_since_regular_ = is_regular(subject) ? 0 : uses_since_regular_ + 1;
  }
  void forget(Subject& subject) noexcept override {
    sequence_.forget(subject);
    if (last_error_.guessed == &subject || last_error_.used == &subject) last_error_ = {};
  }

  [[nodiscard]] double distance(const Subject& subject) const noexcept override {
    if (follows_sequence()) return sequence_.distance(subject);
    if (!is_regular(subject) || guessed_uses() == 0) return frequency_.distance(subject);
    return as_distance(sequence_.predictor().guessed_distance(subject));
  }

  [[nodiscard]] Prediction prediction() const noexcept override {
    if (follows_sequence()) return sequence_.prediction();
    if (uses_since_regular_ > longest_irregular_run) return {};
    return {.uses = guessed_uses(), .is_cycle = sequence_.prediction().is_cycle};
  }
  [[nodiscard]] Subject* upcoming(std::size_t steps) const noexcept override {
    Subject* subject = sequence_.upcoming(steps);
    return follows_sequence() || (subject != nullptr && is_regular(*subject)) ? subject : nullptr;
  }

 private:
  struct WrongGuess {
    Subject* guessed;
    Subject* used;
  };

  // The sequence policy is abandoned once more than one guess in 33 has been wrong for a while.
  static constexpr int score_per_error = 32;
  static constexpr int tolerated_error_score = 4 * score_per_error;
  static constexpr int most_error_score = 2 * tolerated_error_score;

  // A group is regular after three right guesses, and stays so after one wrong guess if it has been
  // regular for long. Credit can go negative, because experts too are guessed right while a token
  // repeats.
  static constexpr int regular_credit = 3;
  static constexpr int credit_per_error = 16;
  static constexpr int least_credit = -2 * credit_per_error;
  static constexpr int most_credit = regular_credit + credit_per_error;

  /// After this many uses in a row of irregular groups, the policy stops looking ahead.
  static constexpr std::size_t longest_irregular_run = 256;

  static bool is_regular(const Subject& subject) noexcept {
    return subject.credit >= regular_credit;
  }
  [[nodiscard]] bool follows_sequence() const noexcept {
    return error_score_ < tolerated_error_score;
  }
  [[nodiscard]] std::size_t guessed_uses() const noexcept {
    return sequence_.predictor().guessed_uses();
  }

  /// Scores the guess for this use, and tolerates one use that is left out or inserted. So a use
  /// that comes one step early is no error, and a wrong guess counts only if it does not come true
  /// one step late.
  void score(Subject& used) noexcept {
    const WrongGuess earlier = std::exchange(last_error_, {});
    if (earlier.guessed == &used) return;
    if (earlier.used != nullptr) count_error(earlier);

    Subject* const guessed = sequence_.upcoming(0);
    if (guessed == &used) {
      error_score_ = std::max(error_score_ - 1, 0);
      used.credit = std::min(used.credit + 1, most_credit);
    } else if (guessed_uses() < 2 || sequence_.upcoming(1) != &used) {
      last_error_ = {guessed, &used};
    }
  }

  void count_error(const WrongGuess& error) noexcept {
    error_score_ = std::min(error_score_ + score_per_error, most_error_score);
    for (Subject* wrong : {error.guessed, error.used}) {
      if (wrong == nullptr) continue;
      wrong->credit = std::max(wrong->credit - credit_per_error, least_credit);
    }
  }

  SequencePolicy sequence_;
  FrequencyPolicy frequency_;
  WrongGuess last_error_{};  // The latest use's wrong guess, not yet counted.
  int error_score_ = 0;
  std::size_t uses_since_regular_ = 0;
};

}  // namespace

std::unique_ptr<ResidencyPolicy> ResidencyPolicy::make(PagerPolicy policy, std::size_t budget) {
  switch (policy) {
    case PagerPolicy::Auto:
      return std::make_unique<AutoPolicy>(budget);
    case PagerPolicy::Sequence:
      return std::make_unique<SequencePolicy>();
    case PagerPolicy::Frequency:
      return std::make_unique<FrequencyPolicy>(budget);
    case PagerPolicy::Recency:
      return std::make_unique<RecencyPolicy>();
  }
  fail(ErrorCode::InvalidArgument, "Pager: ", static_cast<int>(policy), " is not a policy");
}

}  // namespace ferry::detail
