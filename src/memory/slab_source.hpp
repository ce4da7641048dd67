#pragma once

#include <cstddef>
#include <memory>
#include <optional>

#include <ferry/backend.hpp>
#include <ferry/memory.hpp>

namespace ferry::detail {

/// Where a pool gets its slabs: from the back end, or from the user's allocator if there is one.
class SlabSource {
 public:
  SlabSource(backend::Backend& backend, MemoryLocation location,
             std::shared_ptr<DeviceAllocator> allocator = nullptr) noexcept
      : backend_(&backend), location_(location), allocator_(std::move(allocator)) {}

  [[nodiscard]] SlabSource with(std::shared_ptr<DeviceAllocator> allocator) const noexcept {
    return {*backend_, location_, std::move(allocator)};
  }
  [[nodiscard]] bool has_allocator() const noexcept { return allocator_ != nullptr; }

  /// Throws `OutOfMemory`, or `InvalidArgument` if the user's allocator gives unusable memory.
  [[nodiscard]] backend::Allocation allocate(std::size_t size) const;
  void free(const backend::Allocation& allocation) const noexcept;

  /// Returns how many more bytes could be allocated, if that is known.
  [[nodiscard]] std::optional<std::size_t> free_bytes() const noexcept;

  friend bool operator==(const SlabSource&, const SlabSource&) = default;

 private:
  [[nodiscard]] backend::Allocation adopt(const BufferHandle& handle, std::size_t size) const;

  backend::Backend* backend_;
  MemoryLocation location_;
  std::shared_ptr<DeviceAllocator> allocator_;
};

}  // namespace ferry::detail
