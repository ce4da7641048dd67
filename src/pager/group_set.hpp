#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>

#include <ferry/detail/small_vector.hpp>

#include "pager/group.hpp"

namespace ferry::detail {

/// Groups that are leased or fetched together. They may share pages, and a group may appear twice.
class GroupSet {
 public:
  using Groups = SmallVector<std::shared_ptr<Group>, 1>;

  explicit GroupSet(Groups groups);

  [[nodiscard]] std::span<const std::shared_ptr<Group>> groups() const noexcept { return groups_; }
  /// The pages of all the groups, without duplicates.
  [[nodiscard]] std::span<Page* const> pages() const noexcept { return pages_; }

  /// The size of the pages for which `counts` holds.
  template <class Predicate>
  [[nodiscard]] std::size_t bytes_where(Predicate counts) const noexcept {
    std::size_t bytes = 0;
    for (const Page* page : pages_) bytes += counts(*page) ? page->nbytes : 0;
    return bytes;
  }

  /// Names the set for an error message, as in `group "a" with 2 more`.
  [[nodiscard]] std::string name() const;

 private:
  Groups groups_;
  SmallVector<Page*, 16> pages_;
};

}  // namespace ferry::detail
