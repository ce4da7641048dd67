#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

namespace ferry::detail {

/// Predicts the order of use: the future will repeat the past, from the point that is most like the
/// present. That follows cycles of any length, also those in which something comes up twice.
class CyclePredictor {
 public:
  /// Something that is used.
  class Subject {
    friend class CyclePredictor;
    std::vector<std::uint64_t> uses_;  // Its places in the history, in order.
  };

  static constexpr std::size_t never = std::numeric_limits<std::size_t>::max();

  /// Notes a use. `subjects` is how many there are, which decides how much history is kept.
  void record(Subject& subject, std::size_t bytes, std::size_t subjects);
  /// Called before a subject is destroyed.
  void forget(Subject& subject) noexcept;

  /// How many uses there have been.
  [[nodiscard]] std::uint64_t now() const noexcept { return first_ + history_.size(); }

  /// How many uses it has a guess for, however wrong it has lately been.
  [[nodiscard]] std::size_t guessed_uses() const noexcept { return now() - next_; }
  /// How many uses it can foresee. 0 while it knows no cycle, or has lately been wrong more often
  /// than right.
  [[nodiscard]] std::size_t period() const noexcept { return trust_ > 0 ? guessed_uses() : 0; }
  /// The bytes of those uses.
  [[nodiscard]] std::size_t period_bytes() const noexcept;

  /// What will be used after `steps` others, of the guessed uses. Null if it is gone.
  [[nodiscard]] Subject* ahead(std::size_t steps) const noexcept { return at(next_ + steps); }
  /// How many uses will come before the subject's next, or `never`.
  [[nodiscard]] std::size_t distance(const Subject& subject) const noexcept {
    return period() == 0 ? never : guessed_distance(subject);
  }
  /// The same, however wrong it has lately been.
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
  std::uint64_t first_ = 0;  // The place of the oldest use that is kept.
  std::uint64_t next_ = 0;   // That of the use which should come again next; `now()` if none.
  std::size_t bytes_ = 0;
  int trust_ = 2;
};

}  // namespace ferry::detail
