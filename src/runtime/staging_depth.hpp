#pragma once

#include <algorithm>
#include <cstddef>

#include "base/checked.hpp"
#include "base/system.hpp"

/// Limits on how much data is in flight through staging memory.
namespace ferry::detail {

/// The size of the largest staging slot, and so of the largest chunk.
inline constexpr std::size_t staging_slot_size = 4 * MiB;

/// A thread fills one of its slots while the device copies the other.
inline constexpr std::size_t slots_per_thread = 2;

/// How many threads stage one transfer. A core copies at about 10 GB/s, so 16 saturate any link
/// even when they also cast.
inline std::size_t staging_thread_count() { return std::clamp<std::size_t>(worker_count(), 2, 16); }

/// How many threads read from the page cache, or write to it, at once.
inline std::size_t file_thread_count() { return std::clamp<std::size_t>(worker_count(), 4, 32); }

inline constexpr std::size_t most_reads_in_flight = 128;

/// How many direct reads or writes are in flight at once. Each has a slot and a thread that mostly
/// sleeps. The slots add up to a thirty-second of the load, between 64 and 512 MiB. They are cut to
/// a thirty-second of this rank's memory, but there are never fewer than `file_thread_count()`.
inline std::size_t direct_io_depth(std::size_t load_bytes) {
  const std::size_t wanted =
      std::clamp<std::size_t>(load_bytes / 32 / staging_slot_size, 16, most_reads_in_flight);
  const std::size_t affordable = usable_memory() / local_ranks() / 32 / staging_slot_size;
  return std::max(file_thread_count(), std::min(wanted, affordable));
}

/// The bytes that an idle staging pool keeps: enough for a load, or for a transfer each way at
/// once.
inline std::size_t staging_cache_size() {
  const std::size_t both_ways = 2 * staging_thread_count() * slots_per_thread;
  return std::max({both_ways, file_thread_count(), std::size_t{16}}) * staging_slot_size;
}

}  // namespace ferry::detail
