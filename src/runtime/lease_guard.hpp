#pragma once

#include <atomic>
#include <memory>

#include <ferry/detail/fwd.hpp>

namespace ferry::detail {

/// Decides whether storage that a lease has lent may still be used. Views of lent storage do not
/// keep the memory alive, so that a forgotten view cannot defeat a budget. Operations that use the
/// views do keep it alive.
class LeaseGuard {
 public:
  /// `claim` owns the lent memory.
  explicit LeaseGuard(std::weak_ptr<const void> claim) noexcept : claim_(std::move(claim)) {}

  /// Ends the lease, so that new uses are refused. `last` is the operation that holds the claim,
  /// and is about to be submitted. Two kinds of work may still use the memory: work ahead of `last`
  /// on its stream, and work that has already declared the memory.
  void end(std::shared_ptr<const Operation> last) noexcept;

  /// Throws `InvalidState` if the lease has ended and the caller is not work that may still use it.
  void check() const;

  /// Calls `check`, and returns a pointer to `lent` that also keeps the memory alive.
  [[nodiscard]] std::shared_ptr<Storage> retain(std::shared_ptr<Storage> lent) const;

 private:
  std::weak_ptr<const void> claim_;
  std::shared_ptr<const Operation> last_;  // Written once, before `ended_`.
  std::atomic<bool> ended_ = false;
};

}  // namespace ferry::detail
