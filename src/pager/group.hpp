#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "pager/page.hpp"
#include "pager/policy.hpp"

namespace ferry::detail {

/// The pages that are acquired together. The pager's lock guards what changes.
// NOLINTNEXTLINE(misc-multiple-inheritance): neither base has any behaviour to clash
struct Group : ResidencyPolicy::Subject, std::enable_shared_from_this<Group> {
  using Pages = std::vector<std::pair<std::string, std::shared_ptr<Page>>>;
  using List = std::list<Group*>;

  /// In the states after `Saving`, a group is *admitted*: its pages count against the device's
  /// budget.
  enum class State : std::uint8_t {
    Away,
    Saving,    ///< An evicted block, which keeps its memory until it has been written back.
    Expected,  ///< Prefetched, or about to be, and not yet acquired.
    Idle,
    Leased,
  };

  /// `its_pages` must not contain a page twice.
  Group(std::string its_key, Pages its_pages)
      : key(std::move(its_key)), pages(std::move(its_pages)), own_node(1, this) {
    place = own_node.begin();
    for (const auto& [name, page] : pages) {
      nbytes += page->nbytes;
      index_of.emplace(name, index_of.size());
    }
  }

  [[nodiscard]] bool is_admitted() const noexcept { return state > State::Saving; }

  /// The size of the pages for which `counts` holds.
  template <class Predicate>
  [[nodiscard]] std::size_t bytes_where(Predicate counts) const noexcept {
    std::size_t bytes = 0;
    for (const auto& [name, page] : pages) bytes += counts(*page) ? page->nbytes : 0;
    return bytes;
  }

  const std::string key;
  const Pages pages;
  std::map<std::string_view, std::size_t> index_of;  ///< From a name to its index in `pages`.
  std::size_t nbytes = 0;

  State state = State::Away;
  /// The group's list node. It is spliced into the list for the group's state, if that state has
  /// one, so a change of state never allocates.
  List own_node;
  List::iterator place;
  std::size_t evictable_index = 0;  ///< Valid while the group is expected or idle.
  std::size_t leases = 0;
  bool removed = false;
  std::uint64_t wanted_until = 0;  ///< The use count at which a `prefetch` of the group expires.
};

}  // namespace ferry::detail
