#include "pager/group_table.hpp"

#include <algorithm>
#include <set>

namespace ferry::detail {
namespace {

/// The tensor or buffer that a page is a copy of. Null for a block.
const void* origin_of(const Page& page) {
  if (page.stored) return &page.stored->parts.front().selection.tensor();
  return page.given.get();
}

/// The hash includes the region, since one tensor may have a group for each of its rows.
std::size_t hash_of_origin(const Page& page) {
  std::size_t hash = std::hash<const void*>()(origin_of(page));
  if (!page.stored) return hash;
  for (const Slice& slice : page.stored->parts.front().region) {
    for (const std::int64_t position :
         {slice.start.value_or(0), slice.index.value_or(0), slice.rank}) {
      hash = hash * 1'000'003 + static_cast<std::size_t>(position);
    }
  }
  return hash;
}

bool is_same_part(const Page::Part& a, const Page::Part& b) {
  return &a.selection.tensor() == &b.selection.tensor() && a.region == b.region;
}

}  // namespace

const std::shared_ptr<Group>& GroupTable::find(const char* operation, std::string_view key) const {
  const auto found = groups_.find(key);
  if (found != groups_.end()) return found->second;
  fail(ErrorCode::InvalidArgument, operation, ": the pager has no group ", quote(key));
}

const Group& GroupTable::add(std::string_view key, Group::Pages pages, std::size_t budget) {
  if (contains(key)) {
    fail(ErrorCode::InvalidArgument, "Pager::add: there is a group ", quote(key), " already");
  }
  std::set<const Page*> taken;  // Two equal parts of one group must stay separate pages.
  for (auto& [name, page] : pages) {
    if (auto equal = find_equal(page); taken.insert(equal.get()).second) page = std::move(equal);
  }
  const auto group = std::make_shared<Group>(std::string(key), std::move(pages));
  if (group->nbytes > budget) {
    fail(ErrorCode::OutOfMemory, "Pager::add: group ", quote(key), " takes ", group->nbytes,
         " bytes but the device's budget is ", budget);
  }
  for (const auto& [name, page] : group->pages) {
    if (!page->is_block() && page->groups == 0) by_origin_.emplace(hash_of_origin(*page), page);
  }
  groups_.emplace(group->key, group);
  for (const auto& [name, page] : group->pages) ++page->groups;
  return *group;
}

bool GroupTable::let_go(Page& page) noexcept {
  if (--page.groups > 0) return false;
  const auto [first, last] = by_origin_.equal_range(hash_of_origin(page));
  const auto entry =
      std::find_if(first, last, [&](auto& one) { return one.second.get() == &page; });
  if (entry != last) by_origin_.erase(entry);
  return true;
}

std::shared_ptr<Page> GroupTable::find_equal(const std::shared_ptr<Page>& page) const {
  for (auto [entry, end] = by_origin_.equal_range(hash_of_origin(*page)); entry != end; ++entry) {
    const Page& other = *entry->second;
    if (origin_of(other) == origin_of(*page) && other.dtype == page->dtype &&
        other.shape == page->shape &&
        (!other.stored ||
         std::ranges::equal(other.stored->parts, page->stored->parts, is_same_part))) {
      return entry->second;
    }
  }
  return page;
}

}  // namespace ferry::detail
