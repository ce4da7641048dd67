#include "pager/cycle_predictor.hpp"

#include <algorithm>

#include "base/checked.hpp"

namespace ferry::detail {
namespace {

constexpr int most_confidence = 4;
constexpr std::size_t uses_compared = 8;
constexpr std::size_t longest_context = 16;

}  // namespace

void CyclePredictor::record(Subject& subject, std::size_t bytes, std::size_t subjects) {
  if (history_.size() >= std::max<std::size_t>(4096, 8 * subjects)) drop_older_half();
  const bool predicted = next_ < now();
  const bool right = predicted && at(next_) == &subject;
  const bool first_use = subject.uses_.empty();
  const std::uint64_t like = right || first_use ? next_ : most_similar_use(subject);

  history_.push_back({nullptr, bytes_});
  subject.uses_.push_back(now() - 1);
  history_.back().subject = &subject;
  bytes_ += bytes;
  next_ = first_use ? now() : like + 1;
  if (predicted) confidence_ = std::clamp(confidence_ + (right ? 1 : -1), -1, most_confidence);
}

void CyclePredictor::forget(Subject& subject) noexcept {
  for (const std::uint64_t place : subject.uses_) history_[place - first_].subject = nullptr;
  subject.uses_.clear();
}

std::size_t CyclePredictor::period_bytes() const noexcept {
  return period() == 0 ? 0 : bytes_ - history_[next_ - first_].bytes_before;
}

std::size_t CyclePredictor::guessed_distance(const Subject& subject) const noexcept {
  const auto use = std::ranges::lower_bound(subject.uses_, next_);
  return use == subject.uses_.end() ? never : *use - next_;
}

/// Among the subject's recent uses, returns the one whose preceding uses match the latest uses for
/// longest. A tie goes to the most recent.
std::uint64_t CyclePredictor::most_similar_use(const Subject& subject) const noexcept {
  const std::vector<std::uint64_t>& uses = subject.uses_;
  std::uint64_t best = 0;
  std::size_t longest = 0;
  for (std::size_t i = uses.size() - std::min(uses.size(), uses_compared); i < uses.size(); ++i) {
    const std::size_t most = std::min<std::uint64_t>(longest_context, uses[i] - first_);
    std::size_t length = 0;
    while (length < most && at(uses[i] - 1 - length) == at(now() - 1 - length)) ++length;
    if (length < longest) continue;
    longest = length;
    best = uses[i];
  }
  return best;
}

void CyclePredictor::drop_older_half() noexcept {
  const auto kept = history_.begin() + as_signed(history_.size() / 2);
  first_ += history_.size() / 2;
  for (auto use = history_.begin(); use != kept; ++use) {
    if (use->subject == nullptr) continue;
    std::vector<std::uint64_t>& uses = use->subject->uses_;
    uses.erase(uses.begin(), std::ranges::lower_bound(uses, first_));
  }
  history_.erase(history_.begin(), kept);
  if (next_ < first_) next_ = now();
}

}  // namespace ferry::detail
