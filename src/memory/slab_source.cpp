#include "memory/slab_source.hpp"

#include "base/error.hpp"

namespace ferry {

std::optional<std::size_t> DeviceAllocator::free_bytes() const { return std::nullopt; }

namespace detail {

backend::Allocation SlabSource::allocate(std::size_t size) const {
  if (!allocator_) return backend_->allocate(size, location_);

  BufferHandle handle;
  try {
    handle = allocator_->allocate(size);
  } catch (const std::exception& error) {
    fail(ErrorCode::OutOfMemory, "its allocator refused ", size, " bytes: ", error.what());
  }
  if (!handle.is_valid()) {
    fail(ErrorCode::OutOfMemory, "its allocator gave a null handle for ", size, " bytes");
  }
  try {
    return adopt(handle, size);
  } catch (...) {
    allocator_->deallocate(handle);
    throw;
  }
}

backend::Allocation SlabSource::adopt(const BufferHandle& handle, std::size_t size) const {
  const auto refuse = [](const auto&... what) {
    fail(ErrorCode::InvalidArgument, "allocate: the device's allocator gave ", what...);
  };
  const backend::Description device = backend_->describe();
  if (handle.kind() != device.handle_kind) {
    refuse("a ", handle.kind(), " handle instead of a ", device.handle_kind, " one");
  }
  if (handle.size() < size) refuse(handle.size(), " bytes when asked for ", size);

  backend::Allocation allocation = backend_->adopt(handle);
  allocation.handle = handle;
  const void* first = allocation.host ? allocation.host : allocation.address;
  const std::uintptr_t start = first ? reinterpret_cast<std::uintptr_t>(first) : handle.offset();
  if (start % device.info.alignment != 0) {
    refuse("memory at ", hex(start), ", which is not aligned to ", device.info.alignment, " bytes");
  }
  if (location_ != MemoryLocation::Device && allocation.host == nullptr) {
    refuse("memory that the host cannot see");
  }
  if (allocation.forbidden.intersects(BufferUsage::CopySrc | BufferUsage::CopyDst)) {
    refuse("memory that cannot be copied both from and to");
  }
  return allocation;
}

void SlabSource::free(const backend::Allocation& allocation) const noexcept {
  allocator_ ? allocator_->deallocate(allocation.handle) : backend_->free(allocation);
}

std::optional<std::size_t> SlabSource::free_bytes() const noexcept {
  std::optional<std::size_t> bytes;
  // Errors are ignored, so that statistics still work after the device has been lost.
  attempt([&] {
    if (allocator_) bytes = allocator_->free_bytes();
    if (!bytes && location_ == MemoryLocation::Device) bytes = backend_->free_memory();
  });
  return bytes;
}

}  // namespace detail
}  // namespace ferry
