#pragma once

#include <cstddef>
#include <cstdint>

#include <cuda.h>

#include <ferry/backend.hpp>

/// Under unified addressing, one 64-bit number names any byte of the host or a device.
namespace ferry::cuda {

inline CUdeviceptr address_of(const void* pointer) noexcept {
  return reinterpret_cast<std::uintptr_t>(pointer);
}

inline std::byte* pointer_to(CUdeviceptr address) noexcept {
  return reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
}

/// Returns a region's address for the driver's copy calls, which know registered memory by its host
/// address.
inline CUdeviceptr copy_address(backend::Region region) noexcept {
  const backend::Allocation& memory = *region.allocation;
  return address_of(memory.host ? memory.host : memory.address) + region.offset;
}

/// Returns a region's address for kernels and fills. It is valid only if the region `is_mapped`.
inline CUdeviceptr kernel_address(backend::Region region) noexcept {
  return address_of(region.allocation->address) + region.offset;
}

inline bool is_mapped(backend::Region region) noexcept {
  return region.allocation->address != nullptr;
}

/// Whether the bytes are in a device's memory, or may migrate there.
inline bool is_on_device(backend::Region region) noexcept {
  const MemoryLocation location = region.allocation->location;
  return location == MemoryLocation::Device || location == MemoryLocation::Unified;
}

}  // namespace ferry::cuda
