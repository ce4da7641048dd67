#include "backends/cuda/allocator.hpp"

#include <algorithm>

#include "backends/cuda/addresses.hpp"
#include "base/checked.hpp"
#include "base/pages.hpp"
#include "base/system.hpp"

namespace ferry::cuda {
namespace {

using backend::Allocation;
using enum MemoryLocation;

std::size_t whole_pages(std::size_t size) noexcept {
  return detail::round_up(size, detail::page_size());
}

Allocation allocate_pageable(std::size_t size) {
  std::byte* pages = detail::map_pages(whole_pages(size));
  return {BufferHandle::cpu(pages, size), Host, pages};
}

}  // namespace

std::vector<MemoryLocation> Allocator::locations() const {
  std::vector<MemoryLocation> served{MemoryLocation::Device, Host, HostCached};
  if (context_.properties().maps_host_memory) served.push_back(DeviceHost);
  if (context_.properties().shares_managed_memory) served.push_back(Unified);
  return served;
}

std::size_t Allocator::free_bytes() const {
  const Context::Scope scope(context_);
  std::size_t unused = 0;
  std::size_t total = 0;
  context_.api().memory_info(&unused, &total);
  return unused;
}

Allocation Allocator::allocate(std::size_t size, MemoryLocation location) {
  if (location == MemoryLocation::Device) return allocate_on_device(size);
  if (location == Unified) return allocate_managed(size);
  if (location == Host) return allocate_pageable(size);
  return pinned_.allocate(size, location);
}

void Allocator::free(const Allocation& allocation) noexcept {
  const std::size_t size = allocation.handle.size();
  if (allocation.location == Host) {
    detail::unmap_pages(allocation.host, whole_pages(size));
  } else if (allocation.location == HostCached || allocation.location == DeviceHost) {
    pinned_.free({allocation.host, size});
  } else {
    context_.clean_up([&] { context_.api().free.succeeds(address_of(allocation.address)); });
    if (allocation.location == Unified) managed_bytes_ -= size;
  }
}

Allocation Allocator::allocate_on_device(std::size_t size) const {
  const Context::Scope scope(context_);
  CUdeviceptr address = 0;
  context_.api().allocate(&address, size);
  return {BufferHandle::cuda(address, size), MemoryLocation::Device, nullptr, pointer_to(address)};
}

/// The driver grants more managed memory than it can back, and touching the excess can hang the
/// device. It does not say which pages are resident yet, so all the managed memory that we hold is
/// taken off the free memory.
Allocation Allocator::allocate_managed(std::size_t size) {
  const Context::Scope scope(context_);
  const std::size_t held = managed_bytes_.fetch_add(size);
  try {
    const std::size_t unused = free_bytes();
    if (const std::size_t room = unused - std::min(unused, held); size > room) {
      detail::fail(ErrorCode::OutOfMemory, "the device has room for ", room,
                   " more bytes of managed memory");
    }
    CUdeviceptr address = 0;
    context_.api().allocate_managed(&address, size, CU_MEM_ATTACH_GLOBAL);
    return {BufferHandle::cuda(address, size), Unified, pointer_to(address), pointer_to(address)};
  } catch (...) {
    managed_bytes_ -= size;
    throw;
  }
}

}  // namespace ferry::cuda
