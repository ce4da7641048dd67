#include "pager/group_set.hpp"

#include <unordered_set>
#include <utility>

#include "base/text.hpp"

namespace ferry::detail {

GroupSet::GroupSet(Groups groups) : groups_(std::move(groups)) {
  const bool may_repeat = groups_.size() > 1;
  std::unordered_set<const Page*> seen;
  for (const auto& group : groups_) {
    for (const auto& [name, page] : group->pages) {
      if (!may_repeat || seen.insert(page.get()).second) pages_.push_back(page.get());
    }
  }
}

std::string GroupSet::name() const {
  const std::string first = concat("group ", quote(groups_[0]->key));
  return groups_.size() == 1 ? first : concat(first, " with ", groups_.size() - 1, " more");
}

}  // namespace ferry::detail
