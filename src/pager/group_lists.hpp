#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "base/function_ref.hpp"
#include "pager/group.hpp"

namespace ferry::detail {

/// A pager's groups, listed by state. The time that a call takes does not grow with their number.
class GroupLists {
 public:
  /// Makes room for this many groups, so that `move` cannot fail.
  void reserve(std::size_t groups);
  /// Sets a group's state, and puts it last among the groups in that state.
  void move(Group& group, Group::State state) noexcept;

  [[nodiscard]] const Group::List& idle() const noexcept { return idle_; }
  [[nodiscard]] const Group::List& expected() const noexcept { return expected_; }
  [[nodiscard]] const Group::List& saving() const noexcept { return saving_; }
  /// The idle and the expected groups, in no particular order.
  [[nodiscard]] std::span<Group* const> evictable() const noexcept { return evictable_; }

  /// Visits a bounded sample of the evictable groups, some perhaps twice, until `visit` returns
  /// false. The expected groups come before the idle ones, each starting with the oldest.
  void visit_candidates(FunctionRef<bool(Group&)> visit) noexcept;

 private:
  Group::List& list_for(Group& group, Group::State state) noexcept;

  Group::List idle_;      // The least recently used is first.
  Group::List expected_;  // The earliest prefetched is first.
  Group::List saving_;
  std::vector<Group*> evictable_;
  std::size_t last_sampled_ = 0;  // An index into `evictable_`.
};

}  // namespace ferry::detail
