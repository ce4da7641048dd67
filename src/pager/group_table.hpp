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
  /// Throws `InvalidArgument` if no group has that key.
  [[nodiscard]] const std::shared_ptr<Group>& find(const char* operation,
                                                   std::string_view key) const;

  /// Adds a group. A page that equals one of an earlier group is replaced by that page, so that the
  /// groups share it. Throws as `Pager::add` does.
  const Group& add(std::string_view key, Group::Pages pages, std::size_t budget);

  /// Frees a group's key. Its pages stay in the table until `let_go` is called for each.
  void erase(const Group& group) noexcept { groups_.erase(group.key); }
  /// Removes a page from one of its groups. Returns whether no group has it any longer.
  bool let_go(Page& page) noexcept;

 private:
  [[nodiscard]] std::shared_ptr<Page> find_equal(const std::shared_ptr<Page>& page) const;

  std::unordered_map<std::string_view, std::shared_ptr<Group>> groups_;
  // Keyed by `hash_of_origin`.
  std::unordered_multimap<std::size_t, std::shared_ptr<Page>> by_origin_;
};

}  // namespace ferry::detail
