#pragma once

#include <atomic>
#include <cstddef>
#include <vector>

#include <ferry/backend.hpp>

#include "backends/cuda/context.hpp"
#include "backends/cuda/pinned_memory.hpp"

namespace ferry::cuda {

/// Allocates one device's memory, in each `MemoryLocation`.
class Allocator {
 public:
  /// The alignment that the driver promises for device and managed memory.
  static constexpr std::size_t alignment = 256;
  /// The size of the pages in which the driver maps device memory.
  static constexpr std::size_t granularity = std::size_t{2} << 20U;

  explicit Allocator(const Context& context) noexcept : context_(context), pinned_(context) {}

  [[nodiscard]] std::vector<MemoryLocation> locations() const;
  /// The device's free memory, counting what other libraries and processes hold as used.
  [[nodiscard]] std::size_t free_bytes() const;

  backend::Allocation allocate(std::size_t size, MemoryLocation location);
  void free(const backend::Allocation& allocation) noexcept;

 private:
  [[nodiscard]] backend::Allocation allocate_on_device(std::size_t size) const;
  backend::Allocation allocate_managed(std::size_t size);

  const Context& context_;
  PinnedMemory pinned_;
  std::atomic<std::size_t> managed_bytes_ = 0;
};

}  // namespace ferry::cuda
