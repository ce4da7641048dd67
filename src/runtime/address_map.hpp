#pragma once

#include <cstdint>
#include <memory>

#include <ferry/detail/small_vector.hpp>

#include "base/range_map.hpp"
#include "runtime/tracker.hpp"

/// Finds the trackers of memory that is known by address, so that all views of it meet. It is
/// consulted when a view of foreign memory is made, never when one is used.
namespace ferry::detail {

/// Addresses are comparable within one space: the host's, a device's, or an opaque handle's.
using AddressSpace = std::uint64_t;
inline constexpr AddressSpace host_space = 0;

/// A tracker, and the addresses for which it is to be asked.
struct TrackedRange {
  Range addresses;
  std::shared_ptr<Tracker> tracker;
};

/// In address order, and disjoint.
using Trackers = SmallVector<TrackedRange, 1>;

/// A tracker for memory fresh from a pool. Nobody else can know the address yet, so it is not
/// listed until `publish`.
TrackedRange make_tracker(AddressSpace space, Range extent);

/// Lists a tracker from `make_tracker`. Any that it overlaps are left from an earlier use of the
/// addresses, and are forgotten.
void publish(const std::shared_ptr<Tracker>& tracker);

/// The listed trackers' parts of `range`.
Trackers listed_trackers(AddressSpace space, Range range);

/// The same, with no gaps. A tracker from an earlier call grows over a gap beside it, so that
/// overlapping views of one array share one tracker. Two that exist already are never merged.
Trackers trackers_for(AddressSpace space, Range range);

}  // namespace ferry::detail
