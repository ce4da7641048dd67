#include "runtime/address_map.hpp"

#include <atomic>
#include <map>
#include <mutex>
#include <vector>

#include "base/process.hpp"

namespace ferry::detail {
namespace {

struct AddressMap {
  // Guards `spaces`. A tracker's destructor takes this lock, so no tracker in the map may be
  // destroyed while it is held.
  std::mutex mutex;
  std::map<AddressSpace, RangeMap<std::weak_ptr<Tracker>>> spaces;
};

AddressMap& address_map() {
  static constinit ProcessLocal<AddressMap> map;
  return map.get();
}

/// A tracker whose destructor removes it from the map.
struct ListableTracker final : Tracker {
  ListableTracker(AddressSpace its_space, Range its_extent, bool is_pooled) noexcept
      : space(its_space), may_grow(!is_pooled), extent(its_extent) {}
  ListableTracker(const ListableTracker&) = delete;
  ListableTracker& operator=(const ListableTracker&) = delete;

  ~ListableTracker() {
    if (!listed_in) return;
    AddressMap& map = address_map();
    const std::lock_guard lock(map.mutex);
    const auto entries = map.spaces.find(space);
    if (entries == map.spaces.end()) return;
    entries->second.erase_if(extent, [](const auto& entry) { return entry.expired(); });
    if (entries->second.empty()) map.spaces.erase(entries);
  }

  const AddressSpace space;
  const bool may_grow;  // False for a pool's block, whose neighbours are other blocks.
  Range extent;         // Guarded by the map's mutex.
  std::atomic<const AddressMap*> listed_in = nullptr;  // A forked child has a map of its own.
};

ListableTracker& listable(const std::shared_ptr<Tracker>& tracker) noexcept {
  return static_cast<ListableTracker&>(*tracker);
}

void collect(const RangeMap<std::weak_ptr<Tracker>>& entries, Range range, Trackers& trackers) {
  entries.for_each(range, [&](Range extent, const std::weak_ptr<Tracker>& entry) {
    trackers.reserve(trackers.size() + 1);
    if (auto tracker = entry.lock()) trackers.push_back({extent & range, std::move(tracker)});
  });
}

}  // namespace

TrackedRange make_tracker(AddressSpace space, Range extent) {
  return {extent, std::make_shared<ListableTracker>(space, extent, true)};
}

void publish(const std::shared_ptr<Tracker>& tracker) {
  AddressMap& map = address_map();
  if (listable(tracker).listed_in == &map) return;
  const std::lock_guard lock(map.mutex);
  auto& entries = map.spaces[listable(tracker).space];
  entries.erase_if(listable(tracker).extent, [](const auto& /*entry*/) { return true; });
  entries.assign(listable(tracker).extent, tracker);
  listable(tracker).listed_in = &map;
}

Trackers listed_trackers(AddressSpace space, Range range) {
  Trackers trackers;  // Declared before the lock, because a tracker's destructor locks too.
  AddressMap& map = address_map();
  const std::lock_guard lock(map.mutex);
  const auto entries = map.spaces.find(space);
  if (entries != map.spaces.end()) collect(entries->second, range, trackers);
  return trackers;
}

Trackers trackers_for(AddressSpace space, Range range) {
  Trackers trackers;  // Declared before the lock, because a tracker's destructor locks too.
  AddressMap& map = address_map();
  const std::lock_guard lock(map.mutex);
  auto& entries = map.spaces[space];
  collect(entries, range, trackers);

  const std::size_t found = trackers.size();  // Filling a gap may append more trackers.
  const auto try_to_grow = [&](TrackedRange& neighbour, Range gap) {
    ListableTracker& tracker = listable(neighbour.tracker);
    if (!tracker.may_grow) return false;
    entries.assign(tracker.extent | gap, neighbour.tracker);
    tracker.extent = tracker.extent | gap;
    neighbour.addresses = neighbour.addresses | gap;
    return true;
  };
  for (std::size_t next = 0; next <= found; ++next) {
    const Range gap{next > 0 ? trackers[next - 1].addresses.end : range.begin,
                    next < found ? trackers[next].addresses.begin : range.end};
    if (gap.empty() || (next > 0 && try_to_grow(trackers[next - 1], gap)) ||
        (next < found && try_to_grow(trackers[next], gap))) {
      continue;
    }
    trackers.push_back({gap, std::make_shared<ListableTracker>(space, gap, false)});
    entries.assign(gap, trackers.back().tracker);
    listable(trackers.back().tracker).listed_in = &map;
  }

  std::ranges::sort(trackers, {}, [](const TrackedRange& part) { return part.addresses.begin; });
  return trackers;
}

}  // namespace ferry::detail
