#pragma once

#include <cstdint>
#include <memory>

#include <ferry/detail/small_vector.hpp>

#include "base/range_map.hpp"
#include "runtime/tracker.hpp"

/// A process-wide map from addresses to trackers, which makes all views of the same memory share
/// their trackers. The map is consulted when a view of foreign memory is made, never when a view is
/// used.
namespace ferry::detail {

/// Identifies a set of addresses that can be compared with each other: those of the host, of one
/// device, or within one opaque handle.
using AddressSpace = std::uint64_t;
inline constexpr AddressSpace host_space = 0;

/// A tracker, and the addresses that it covers.
struct TrackedRange {
  Range addresses;
  std::shared_ptr<Tracker> tracker;
};

/// The ranges are disjoint and in address order.
using Trackers = SmallVector<TrackedRange, 1>;

/// Makes a tracker for memory fresh from a pool. The user cannot know the address yet, so the
/// tracker stays out of the map until `publish`.
TrackedRange make_tracker(AddressSpace space, Range extent);

/// Adds a tracker from `make_tracker` to the map. Entries that overlap it are left from an earlier
/// use of the addresses, and are removed.
void publish(const std::shared_ptr<Tracker>& tracker);

/// Returns the trackers in the map that overlap `range`, each clipped to `range`.
Trackers listed_trackers(AddressSpace space, Range range);

/// Returns trackers that cover all of `range`, and makes new ones where needed. A tracker from an
/// earlier call grows over a gap beside it, so that overlapping views of one array share one
/// tracker. Two existing trackers are never merged.
Trackers trackers_for(AddressSpace space, Range range);

}  // namespace ferry::detail
