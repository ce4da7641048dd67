#pragma once

#include <cstddef>
#include <memory>
#include <string_view>
#include <unordered_map>

#include "pager/group.hpp"

namespace ferry::detail {

/// A pager's groups by key, and the pages that they share.
class GroupTable {
 public:
  [[nodiscard]] std::size_t size() const noexcept { return groups_.size(); }
  [[nodiscard]] bool contains(std::string_view key) const { return groups_.contains(key); }
  /// Throws `InvalidArgument` if there is none.
  [[nodiscard]] const std::shared_ptr<Group>& find(const char* operation,
                                                   std::string_view key) const;

  /// Pages that are the same as earlier ones are exchanged for those. Throws as `Pager::add` does.
  const Group& add(std::string_view key, Group::Pages pages, std::size_t budget);

  /// Frees a group's key. Its pages stay until each is let go.
  void erase(const Group& group) noexcept { groups_.erase(group.key); }
  /// Takes a page out of one group, and says whether that was its last.
  bool let_go(Page& page) noexcept;

 private:
  [[nodiscard]] std::shared_ptr<Page> twin_of(const std::shared_ptr<Page>& page) const;

  std::unordered_map<std::string_view, std::shared_ptr<Group>> groups_;
  std::unordered_multimap<std::size_t, std::shared_ptr<Page>> by_origin_;  // By a hash of it.
};

}  // namespace ferry::detail
