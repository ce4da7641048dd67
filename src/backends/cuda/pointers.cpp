#include "backends/cuda/pointers.hpp"

#include <array>

#include "backends/cuda/addresses.hpp"
#include "base/error.hpp"

namespace ferry::cuda {
namespace {

using detail::fail;

/// The driver's attributes of an address. They are all zero for ordinary host memory.
struct PointerInfo {
  PointerInfo(const Api& api, CUdeviceptr of) : address(of) {
    std::array attributes{CU_POINTER_ATTRIBUTE_MEMORY_TYPE,      CU_POINTER_ATTRIBUTE_IS_MANAGED,
                          CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,   CU_POINTER_ATTRIBUTE_HOST_POINTER,
                          CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    std::array<void*, attributes.size()> answers{&type, &managed, &ordinal, &host, &start, &size};
    api.pointer_attributes(attributes.size(), attributes.data(), answers.data(), address);
  }

  /// The bytes from the address to the end of its allocation.
  [[nodiscard]] std::size_t room() const noexcept {
    return address - start < size ? size - (address - start) : 0;
  }

  [[nodiscard]] bool has_pinned(std::size_t bytes) const noexcept {
    return type == CU_MEMORYTYPE_HOST && managed == 0 && bytes <= room();
  }

  CUdeviceptr address;
  unsigned type = 0;
  unsigned managed = 0;
  int ordinal = 0;
  CUdeviceptr host = 0;
  CUdeviceptr start = 0;
  std::size_t size = 0;
};

}  // namespace

bool is_pinned(const Context& context, std::span<const std::byte> bytes) {
  return PointerInfo(context.api(), address_of(bytes.data())).has_pinned(bytes.size());
}

bool is_pinned_read_only(const Context& context, std::span<const std::byte> bytes) {
  CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_ACCESS_FLAGS;
  unsigned access = 0;
  void* answer = &access;
  const CUdeviceptr address = address_of(bytes.data());
  return context.api().pointer_attributes.result(1, &attribute, &answer, address) == CUDA_SUCCESS &&
         access == CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READ;
}

std::optional<backend::Allocation> describe_if_pinned(const Context& context,
                                                      std::span<std::byte> bytes, bool to_write) {
  const PointerInfo info(context.api(), address_of(bytes.data()));
  if (!info.has_pinned(bytes.size())) return std::nullopt;
  if (to_write && is_pinned_read_only(context, bytes)) return std::nullopt;
  backend::Allocation pinned = describe_pinned(context, bytes);
  // Memory that was registered only for another device is pageable and unmapped for this one.
  if (info.ordinal != context.ordinal() && pinned.address == nullptr) return std::nullopt;
  return pinned;
}

backend::Allocation describe_pinned(const Context& context, std::span<std::byte> bytes,
                                    MemoryLocation location) {
  CUdeviceptr mapped = 0;
  if (context.properties().maps_host_memory) {
    const auto& query = context.api().host_device_pointer;
    const CUresult result = query.result(&mapped, bytes.data(), 0);
    // The memory's owner may have pinned it without mapping it.
    if (result != CUDA_ERROR_INVALID_VALUE || location == MemoryLocation::DeviceHost) {
      query.check(result);
    }
    if (result != CUDA_SUCCESS) mapped = 0;
  }
  const CUdeviceptr name = mapped != 0 ? mapped : address_of(bytes.data());
  return {BufferHandle::cuda(name, bytes.size()), location, bytes.data(), pointer_to(mapped)};
}

backend::Allocation describe_foreign(const Context& context, const BufferHandle& handle) {
  const PointerInfo info(context.api(), handle.get<BufferHandle::Kind::Cuda>());
  const auto refuse = [&](ErrorCode code, const auto&... reason) {
    fail(code, "Buffer::adopt: the memory at ", detail::hex(info.address), reason...);
  };
  if (info.type == 0) {
    refuse(ErrorCode::InvalidArgument,
           " is no CUDA allocation; for ordinary host memory, use BufferView::wrap");
  }
  if (handle.size() > info.room()) {
    refuse(ErrorCode::OutOfRange, " has ", info.room(),
           " bytes left in its allocation but the handle has ", handle.size());
  }

  std::byte* pointer = pointer_to(info.address);
  if (info.managed != 0) {
    if (context.properties().shares_managed_memory) {
      return {handle, MemoryLocation::Unified, pointer, pointer};
    }
  } else if (info.type == CU_MEMORYTYPE_HOST) {
    backend::Allocation pinned = describe_pinned(context, {pointer_to(info.host), handle.size()});
    pinned.handle = handle;
    return pinned;
  }
  if (info.ordinal != context.ordinal()) {
    refuse(ErrorCode::DeviceMismatch, " is on cuda:", info.ordinal,
           ", not cuda:", context.ordinal());
  }
  return {handle, MemoryLocation::Device, nullptr, pointer};
}

}  // namespace ferry::cuda
