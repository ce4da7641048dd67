#include "pager/group_lists.hpp"

#include <algorithm>
#include <bit>

namespace ferry::detail {
namespace {

/// Both ends of a list are sampled: groups that will not be used again are at the old end, and the
/// groups that a cycle needs last are at the new end.
constexpr std::size_t from_each_end = 16;
/// A seldom used group may be anywhere in a list, so successive samples rotate through all groups.
constexpr std::size_t sample_size = 32;

bool is_evictable(Group::State state) {
  return state == Group::State::Idle || state == Group::State::Expected;
}

}  // namespace

void GroupLists::reserve(std::size_t groups) { evictable_.reserve(std::bit_ceil(groups)); }

void GroupLists::move(Group& group, Group::State state) noexcept {
  Group::List& to = list_for(group, state);
  if (&to != &group.own_node || to.empty()) {
    to.splice(to.end(), list_for(group, group.state), group.place);
  }
  if (is_evictable(state) && !is_evictable(group.state)) {
    group.evictable_index = evictable_.size();
    evictable_.push_back(&group);
  } else if (!is_evictable(state) && is_evictable(group.state)) {
    evictable_.back()->evictable_index = group.evictable_index;
    evictable_[group.evictable_index] = evictable_.back();
    evictable_.pop_back();
  }
  group.state = state;
}

void GroupLists::visit_candidates(FunctionRef<bool(Group&)> visit) noexcept {
  const auto visit_from = [&](auto group, std::size_t count) {
    for (; count > 0; --count, ++group) {
      if (!visit(**group)) return false;
    }
    return true;
  };
  bool has_skipped = false;
  for (const Group::List* list : {&expected_, &idle_}) {
    const std::size_t oldest = std::min(list->size(), from_each_end);
    const std::size_t newest = std::min(list->size() - oldest, from_each_end);
    if (!visit_from(list->begin(), oldest) || !visit_from(list->rbegin(), newest)) return;
    has_skipped = has_skipped || oldest + newest < list->size();
  }
  for (std::size_t left = has_skipped ? sample_size : 0; left > 0; --left) {
    if (++last_sampled_ >= evictable_.size()) last_sampled_ = 0;
    if (!visit(*evictable_[last_sampled_])) return;
  }
}

Group::List& GroupLists::list_for(Group& group, Group::State state) noexcept {
  if (state == Group::State::Idle) return idle_;
  if (state == Group::State::Expected) return expected_;
  return state == Group::State::Saving ? saving_ : group.own_node;
}

}  // namespace ferry::detail
