#pragma once

#include <atomic>
#include <memory>

#include <ferry/detail/fwd.hpp>

namespace ferry::detail {

/// The terms on which storage is lent. Views of lent storage do not keep the memory alive, so that
/// a forgotten one cannot defeat a budget; the work that uses them does.
class LeaseGuard {
 public:
  /// `claim` owns the memory.
  explicit LeaseGuard(std::weak_ptr<const void> claim) noexcept : claim_(std::move(claim)) {}

  /// Refuses any new use. `last` holds the claim, and is about to be submitted: the work ahead of
  /// it on its stream is no new use, nor is work that has declared the memory.
  void end(std::shared_ptr<const Operation> last) noexcept;

  /// Throws `InvalidState` if this is a new use of a lease that has ended.
  void check() const;

  /// The same check, and then `lent` as a pointer that also keeps the memory alive.
  [[nodiscard]] std::shared_ptr<Storage> retain(std::shared_ptr<Storage> lent) const;

 private:
  std::weak_ptr<const void> claim_;
  std::shared_ptr<const Operation> last_;  // Written once, before `ended_`.
  std::atomic<bool> ended_ = false;
};

}  // namespace ferry::detail
