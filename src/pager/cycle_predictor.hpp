#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

namespace ferry::detail {

/// Predicts the order of future uses. It finds the point in the history that is most like the
/// present, and assumes that what followed will repeat. This handles cycles of any length,
/// including those in which a subject appears twice.
class CyclePredictor {
 public:
  /// The state that is kept for each thing whose uses are predicted.
  class Subject {
    friend class CyclePredictor;
    std::vector<std::uint64_t> uses_;  // Its positions in the history, in ascending order.
  };

  static constexpr std::size_t never = std::numeric_limits<std::size_t>::max();

  /// Records a use. `subjects` is the total number of subjects, which sets the length of the
  /// history.
  void record(Subject& subject, std::size_t bytes, std::size_t subjects);
  /// Must be called before a subject is destroyed.
  void forget(Subject& subject) noexcept;

  /// The number of uses so far.
  [[nodiscard]] std::uint64_t now() const noexcept { return first_ + history_.size(); }

  /// The number of future uses that have a guess, even if recent guesses were wrong.
  [[nodiscard]] std::size_t guessed_uses() const noexcept { return now() - next_; }
  /// The number of future uses that are predicted. 0 while no cycle is known, or if recent guesses
  /// were more often wrong than right.
  [[nodiscard]] std::size_t period() const noexcept { return confidence_ > 0 ? guessed_uses() : 0; }
  /// The total size of the next `period()` uses.
  [[nodiscard]] std::size_t period_bytes() const noexcept;

  /// The subject that is guessed to be used after `steps` others, or null if it has been forgotten.
  /// `steps` must be less than `guessed_uses()`.
  [[nodiscard]] Subject* ahead(std::size_t steps) const noexcept { return at(next_ + steps); }
  /// The number of uses that are predicted before the subject's next use, or `never`.
  [[nodiscard]] std::size_t distance(const Subject& subject) const noexcept {
    return period() == 0 ? never : guessed_distance(subject);
  }
  /// Like `distance`, but guesses even if recent guesses were wrong.
  [[nodiscard]] std::size_t guessed_distance(const Subject& subject) const noexcept;

 private:
  struct Use {
    Subject* subject;
    std::size_t bytes_before;
  };

  [[nodiscard]] Subject* at(std::uint64_t place) const noexcept {
    return history_[place - first_].subject;
  }
  [[nodiscard]] std::uint64_t most_similar_use(const Subject& subject) const noexcept;
  void drop_older_half() noexcept;

  std::vector<Use> history_;
  std::uint64_t first_ = 0;  // The position of the oldest use that is kept.
  std::uint64_t next_ = 0;   // The position of the use that should repeat next, or `now()`.
  std::size_t bytes_ = 0;
  int confidence_ = 2;
};

}  // namespace ferry::detail
