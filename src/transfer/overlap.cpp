#include "transfer/overlap.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <tuple>
#include <utility>

#include "runtime/storage.hpp"

namespace ferry::detail {
namespace {

Range bounding_addresses(const Access& access) noexcept {
  return access.storage->addresses(access.bytes.bounds());
}

}  // namespace

bool overlap(const Access& a, const Access& b) noexcept {
  return a.storage->space() == b.storage->space() &&
         !(bounding_addresses(a) & bounding_addresses(b)).empty();
}

bool are_independent(const std::vector<Access>& accesses) {
  std::vector<std::tuple<AddressSpace, std::uint64_t, std::uint64_t, bool>> sorted;
  sorted.reserve(accesses.size());
  for (const Access& access : accesses) {
    const Range range = bounding_addresses(access);
    sorted.emplace_back(access.storage->space(), range.begin, range.end, access.writes);
  }
  std::ranges::sort(sorted);

  std::pair<AddressSpace, std::uint64_t> used_to;
  std::pair<AddressSpace, std::uint64_t> written_to;
  for (const auto& [space, begin, end, writes] : sorted) {
    if (std::pair(space, begin) < (writes ? used_to : written_to)) return false;
    used_to = std::max(used_to, {space, end});
    if (writes) written_to = {space, end};
  }
  return true;
}

std::vector<Access> without_reads_of_own_writes(const std::vector<Access>& accesses) {
  using Address = std::pair<AddressSpace, std::uint64_t>;
  // Maps the end of each written range to its start. Ranges that touch are merged.
  std::map<Address, std::uint64_t> written;
  std::vector<Access> kept;
  for (const Access& access : accesses) {
    const AddressSpace space = access.storage->space();
    Range rest = bounding_addresses(access);
    const std::uint64_t base = rest.begin - access.bytes.bounds().begin;
    auto next = written.lower_bound({space, rest.begin});
    const auto touches_rest = [&] {
      return next != written.end() && next->first.first == space && next->second <= rest.end;
    };
    if (access.writes) {
      kept.push_back(access);
      if (access.bytes.has_gaps() || !access.bytes.is_exact()) continue;
      for (; touches_rest(); next = written.erase(next)) {
        rest = rest | Range{next->second, next->first.second};
      }
      written.emplace(Address{space, rest.end}, rest.begin);
      continue;
    }
    const auto keep_until = [&](std::uint64_t end) {
      if (rest.begin >= end) return;
      kept.push_back(
          {access.storage, access.bytes.clipped({rest.begin - base, end - base}), false});
    };
    for (; touches_rest(); ++next) {
      keep_until(next->second);
      rest.begin = next->first.second;
    }
    keep_until(rest.end);
  }
  return kept;
}

std::vector<std::size_t> rounds_for(const std::vector<Access>& writes) {
  const auto start_of = [&](std::size_t i) {
    return std::pair(writes[i].storage->space(), bounding_addresses(writes[i]).begin);
  };
  std::vector<std::size_t> by_address(writes.size());
  std::iota(by_address.begin(), by_address.end(), 0);
  std::ranges::sort(by_address, {}, start_of);

  // Within each cluster of overlapping writes, every write gets its own round, in the order given.
  std::vector<std::size_t> rounds(writes.size());
  for (auto first = by_address.begin(); first != by_address.end();) {
    auto end = start_of(*first);
    auto last = first;
    do {
      end.second = std::max(end.second, bounding_addresses(writes[*last]).end);
    } while (++last != by_address.end() && start_of(*last) < end);
    std::sort(first, last);
    for (std::size_t round = 0; first != last; ++first) rounds[*first] = round++;
  }
  return rounds;
}

}  // namespace ferry::detail
