#include <ferry/memory.hpp>

#include "runtime/open_device.hpp"
#include "runtime/registry.hpp"

namespace ferry {

MemoryStats memory_stats(const Device& device, MemoryLocation location) {
  return detail::open_device(device).memory_stats(location);
}

void set_memory_limit(const Device& device, std::size_t bytes, MemoryLocation location) {
  detail::open_device(device).pool(location).set_limit(bytes);
}

void set_allocator(const Device& device, std::shared_ptr<DeviceAllocator> allocator) {
  detail::open_device(device).pool(MemoryLocation::Device).set_allocator(std::move(allocator));
}

void trim(const Device& device) { detail::open_device(device).trim(); }

std::string to_string(const MemoryStats& stats) {
  return detail::concat("MemoryStats(", stats.active_bytes, " bytes in ", stats.active_allocations,
                        " allocations, peak ", stats.peak_bytes, ", cached ", stats.cached_bytes,
                        ", limit ", stats.limit_bytes, ", staging ", stats.staging_bytes, ')');
}

}  // namespace ferry
