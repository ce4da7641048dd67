#include <algorithm>
#include <initializer_list>

#include "cuda_sim/driver/call.hpp"

using namespace ferry::sim;

namespace {

constexpr unsigned allocates = NeedsContext | UnsafeInCapture;
constexpr unsigned frees = allocates | Releases;

Allocation& allocate(Call& call, MemoryKind kind, std::size_t size) {
  return call.driver.memory.allocate(kind, call.current(), size);
}

void need(Call& call, CUdevice_attribute attribute) {
  if (!call.driver.supports(attribute, call.current())) refuse(CUDA_ERROR_NOT_SUPPORTED);
}

void release(Call& call, Address address, std::initializer_list<MemoryKind> kinds,
             CUresult otherwise) {
  const auto allocation = call.driver.memory.find(address).allocation;
  if (!allocation || allocation->base != address ||
      std::ranges::count(kinds, allocation->kind) == 0) {
    reject(Rule::Handle, otherwise,
           text(hex(address), " is not the start of live memory that this function releases"));
  }
  call.driver.release(allocation, call.entry.name);
  call.stall(*allocation->context);
}

CUresult allocate_pinned(std::string_view name, void** pointer, size_t size, unsigned flags) {
  return serve({name, allocates}, [&](Call& call) {
    ++call.driver.counters.pinning_calls;
    if ((flags & CU_MEMHOSTALLOC_WRITECOMBINED) != 0) {
      reject(Rule::Unsimulated, CUDA_ERROR_NOT_SUPPORTED, "write-combined memory");
    }
    require_flags(flags, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
    void*& result = required(pointer);
    Allocation& allocation = allocate(call, MemoryKind::Pinned, size);
    allocation.mapped = (flags & CU_MEMHOSTALLOC_DEVICEMAP) != 0;
    result = pointer_to(allocation.base);
  });
}

}  // namespace

CUresult cuMemGetInfo_v2(size_t* free, size_t* total) {
  return serve({"cuMemGetInfo", NeedsContext}, [&](Call& call) {
    required(free) = call.driver.memory.free_bytes(call.current());
    required(total) = call.driver.behaviour.device_memory;
  });
}

CUresult cuMemAlloc_v2(CUdeviceptr* address, size_t size) {
  return serve({"cuMemAlloc", allocates}, [&](Call& call) {
    CUdeviceptr& result = required(address);
    result = allocate(call, MemoryKind::Device, size).base;
  });
}

CUresult cuMemAllocPitch_v2(CUdeviceptr* address, size_t* pitch, size_t width, size_t height,
                            unsigned element_size) {
  return serve({"cuMemAllocPitch", allocates}, [&](Call& call) {
    require(element_size == 4 || element_size == 8 || element_size == 16, "elements of 4, 8 or 16");
    required(pitch) = (width + pitch_alignment - 1) / pitch_alignment * pitch_alignment;
    CUdeviceptr& result = required(address);
    result = allocate(call, MemoryKind::Device, checked_product(*pitch, height)).base;
  });
}

CUresult cuMemAllocManaged(CUdeviceptr* address, size_t size, unsigned flags) {
  return serve({"cuMemAllocManaged", allocates}, [&](Call& call) {
    require(flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST, "one way to attach");
    need(call, CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY);
    CUdeviceptr& result = required(address);
    result = allocate(call, MemoryKind::Managed, size).base;

    // A real driver allows the allocation in both of these cases, and the program then dies when it
    // touches the memory.
    if (!call.driver.supports(CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS, call.current())) {
      violation_log().add(Rule::Managed, call.entry.name, "the device lacks concurrent access");
    } else if (size > call.driver.memory.free_bytes(call.current())) {
      violation_log().add(Rule::Managed, call.entry.name,
                          text(size, " bytes are more than is free"));
    }
  });
}

CUresult cuMemFree_v2(CUdeviceptr address) {
  return serve({"cuMemFree", frees}, [&](Call& call) {
    release(call, address, {MemoryKind::Device, MemoryKind::Managed}, CUDA_ERROR_INVALID_VALUE);
  });
}

CUresult cuMemHostAlloc(void** pointer, size_t size, unsigned flags) {
  return allocate_pinned("cuMemHostAlloc", pointer, size, flags);
}

CUresult cuMemAllocHost_v2(void** pointer, size_t size) {
  return allocate_pinned("cuMemAllocHost", pointer, size, CU_MEMHOSTALLOC_DEVICEMAP);
}

CUresult cuMemFreeHost(void* pointer) {
  return serve({"cuMemFreeHost", frees}, [&](Call& call) {
    release(call, address_of(pointer), {MemoryKind::Pinned}, CUDA_ERROR_INVALID_VALUE);
  });
}

CUresult cuMemHostRegister_v2(void* pointer, size_t size, unsigned flags) {
  return serve({"cuMemHostRegister", allocates}, [&](Call& call) {
    ++call.driver.counters.pinning_calls;
    require_flags(flags, CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP |
                             CU_MEMHOSTREGISTER_READ_ONLY);
    const Address address = address_of(pointer);
    require(address + size > address, "a range that is not empty");
    need(call, CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED);
    const bool read_only = (flags & CU_MEMHOSTREGISTER_READ_ONLY) != 0;
    if (read_only) need(call, CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED);

    const HostAccess access = host_access(address, size);
    require(access != HostAccess::None, "mapped host memory");
    if (access == HostAccess::Read && !read_only) refuse(CUDA_ERROR_INVALID_VALUE);

    Allocation& allocation = call.driver.memory.register_host(call.current(), address, size);
    allocation.portable = (flags & CU_MEMHOSTREGISTER_PORTABLE) != 0;
    allocation.mapped = (flags & CU_MEMHOSTREGISTER_DEVICEMAP) != 0;
    allocation.read_only = read_only;
  });
}

CUresult cuMemHostUnregister(void* pointer) {
  return serve({"cuMemHostUnregister", frees}, [&](Call& call) {
    const Address address = address_of(pointer);
    const Span span = call.driver.memory.find(address);
    if (span.is(MemoryKind::Registered) && host_access(address, 1) == HostAccess::None) {
      violation_log().add(Rule::InUse, call.entry.name, "the memory was unmapped while registered");
    }
    release(call, address, {MemoryKind::Registered}, CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
  });
}
