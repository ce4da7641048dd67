#include <cstring>

#include "cuda_sim/driver/call.hpp"

using namespace ferry::sim;

namespace {

template <class T>
void put(void* out, T value) {
  require(out != nullptr, "somewhere to put the attribute");
  std::memcpy(out, static_cast<const void*>(&value), sizeof(T));
}

/// The answers to pointer queries about an address. They are all zero for pageable memory.
struct PointerFacts {
  PointerFacts(const Memory& memory, Address address) {
    const Span span = memory.find(address);
    if (span.pageable()) return;
    const Allocation& allocation = *span.allocation;
    const std::size_t offset = span.address - allocation.base;
    context = address_of(allocation.context->handle);
    ordinal = allocation.context->ordinal;
    type = span.on_host() ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
    managed = span.is(MemoryKind::Managed) ? 1 : 0;
    on_host = span.on_device() ? 0 : span.address;
    on_device = allocation.mapped ? allocation.device_base + offset : 0;
    start = address - offset;
    size = allocation.size;
    id = allocation.id;
    access = allocation.read_only ? CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READ
                                  : CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READWRITE;
    portable = allocation.portable;
  }

  void write(CUpointer_attribute which, void* out) const {
    // NOLINTBEGIN(readability-avoid-return-with-void-value)
    switch (which) {
      case CU_POINTER_ATTRIBUTE_CONTEXT:
        return put(out, context);
      case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        return put(out, ordinal);
      case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        return put(out, type);
      case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        return put(out, managed);
      case CU_POINTER_ATTRIBUTE_HOST_POINTER:
        return put(out, on_host);
      case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        return put(out, on_device);
      case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        return put(out, start);
      case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        return put(out, size);
      case CU_POINTER_ATTRIBUTE_BUFFER_ID:
        return put(out, id);
      case CU_POINTER_ATTRIBUTE_ACCESS_FLAGS:
        return put(out, access);
      default:
        reject(Rule::Unsimulated, CUDA_ERROR_INVALID_VALUE,
               text("pointer attribute ", static_cast<int>(which)));
    }
    // NOLINTEND(readability-avoid-return-with-void-value)
  }

  Address context = 0;
  int ordinal = 0;
  unsigned type = 0;
  unsigned managed =
      0;  // Documented only as a boolean, so the caller must leave room for the widest.
  Address on_host = 0;
  Address on_device = 0;
  Address start = 0;
  std::size_t size = 0;
  std::uint64_t id = 0;
  unsigned access = CU_POINTER_ATTRIBUTE_ACCESS_FLAG_NONE;
  bool portable = true;
};

CUresult prefetch(int since, CUdeviceptr address, size_t size, CUmemLocation location,
                  unsigned flags, CUstream handle) {
  return serve({"cuMemPrefetchAsync", NeedsContext, since}, [&](Call& call) {
    require_flags(flags, 0);
    require(location.type >= CU_MEM_LOCATION_TYPE_DEVICE &&
                location.type <= CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT,
            "a location");
    if (location.type == CU_MEM_LOCATION_TYPE_DEVICE) call.device(location.id);
    const auto stream = call.usable_stream(handle);
    const Span span = call.driver.memory.locate(address, size, Side::Device, *stream->context);
    require(span.is(MemoryKind::Managed), "managed memory");
    if (!call.driver.supports(CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS, *stream->context)) {
      refuse(CUDA_ERROR_INVALID_DEVICE);
    }
    call.enqueue(*stream);
  });
}

}  // namespace

CUresult cuPointerGetAttribute(void* out, CUpointer_attribute which, CUdeviceptr address) {
  return serve({"cuPointerGetAttribute"}, [&](Call& call) {
    const PointerFacts facts(call.driver.memory, address);
    const bool absent = (which == CU_POINTER_ATTRIBUTE_HOST_POINTER && facts.on_host == 0) ||
                        (which == CU_POINTER_ATTRIBUTE_DEVICE_POINTER && facts.on_device == 0);
    if (facts.size == 0 || absent) refuse(CUDA_ERROR_INVALID_VALUE);
    facts.write(which, out);
  });
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* which, void** out,
                                CUdeviceptr address) {
  return serve({"cuPointerGetAttributes"}, [&](Call& call) {
    require(count > 0 && which != nullptr && out != nullptr, "attributes to ask for");
    const PointerFacts facts(call.driver.memory, address);
    for (unsigned i = 0; i < count; ++i) facts.write(which[i], out[i]);
  });
}

CUresult cuMemGetAddressRange_v2(CUdeviceptr* base, size_t* size, CUdeviceptr address) {
  return serve({"cuMemGetAddressRange", NeedsContext}, [&](Call& call) {
    const PointerFacts facts(call.driver.memory, address);
    if (facts.type != CU_MEMORYTYPE_DEVICE) refuse(CUDA_ERROR_NOT_FOUND);
    if (base) *base = facts.start;
    if (size) *size = facts.size;
  });
}

CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr* address, void* pointer, unsigned flags) {
  return serve({"cuMemHostGetDevicePointer", NeedsContext}, [&](Call& call) {
    require_flags(flags, 0);
    const PointerFacts facts(call.driver.memory, address_of(pointer));
    if (facts.type != CU_MEMORYTYPE_HOST || facts.on_device == 0 ||
        (!facts.portable && facts.ordinal != call.current().ordinal) ||
        !call.driver.supports(CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY, call.current())) {
      refuse(CUDA_ERROR_INVALID_VALUE);
    }
    required(address) = facts.on_device;
  });
}

CUresult cuMemPrefetchAsync(CUdeviceptr address, size_t size, CUdevice device, CUstream stream) {
  const auto type =
      device == CU_DEVICE_CPU ? CU_MEM_LOCATION_TYPE_HOST : CU_MEM_LOCATION_TYPE_DEVICE;
  return prefetch(0, address, size, {type, device}, 0, stream);
}

CUresult cuMemPrefetchAsync_v2(CUdeviceptr address, size_t size, CUmemLocation location,
                               unsigned flags, CUstream stream) {
  return prefetch(12020, address, size, location, flags, stream);
}
