#include "backends/cpu/cpu_backend.hpp"

#include "base/dtype.hpp"
#include "base/pages.hpp"
#include "base/system.hpp"
#include "kernels/kernels.hpp"

namespace ferry::detail {
namespace {

using backend::Allocation;
using backend::Axis;
using backend::Region;
using backend::StridedCopy;

std::byte* address(Region region) { return region.allocation->host + region.offset; }

/// Returns a dtype with elements of `size` bytes, so that a copy moves them unchanged.
DType dtype_of_size(std::size_t size) {
  switch (size) {
    case 1:
      return DType::U8;
    case 2:
      return DType::U16;
    case 4:
      return DType::U32;
    case 8:
      return DType::U64;
    default:
      return DType::C128;
  }
}

class CpuQueue final : public backend::Queue {
 public:
  void upload(Region dst, const std::byte* src, std::size_t size) override {
    kernels::copy_bytes(address(dst), src, size);
  }
  void download(std::byte* dst, Region src, std::size_t size) override {
    kernels::copy_bytes(dst, address(src), size);
  }
  void copy(Region dst, Region src, std::size_t size) override {
    kernels::copy_bytes(address(dst), address(src), size);
  }
  void fill(Region dst, std::span<const Axis> axes, std::span<const std::byte> element) override {
    const DType dtype = dtype_of_size(element.size());
    kernels::copy_strided(address(dst), element.data(), {dtype, dtype, axes, {}});
  }
  void copy_strided(Region dst, Region src, const StridedCopy& copy) override {
    kernels::copy_strided(address(dst), address(src), copy);
  }
};

class CpuBackend final : public backend::Backend {
 public:
  backend::Description describe() const override {
    return {.info = {.description = processor_name(),
                     .backend = EventBackend::Cpu,
                     .total_memory = usable_memory(),
                     .max_allocation = usable_memory()},
            .execution = backend::Execution::Host,
            .locations = {MemoryLocation::Host},
            .allocation_alignment = page_size(),
            .handle_kind = BufferHandle::Kind::Cpu,
            .transfer = {{HostTransferStorageKind::Cpu, MemoryLocation::Host, page_size()}}};
  }

  Allocation allocate(std::size_t size, MemoryLocation /*location*/) override {
    return adopt(BufferHandle::cpu(map_pages(size), size));
  }
  void free(const Allocation& allocation) noexcept override {
    unmap_pages(allocation.host, allocation.handle.size());
  }
  Allocation adopt(const BufferHandle& handle) override {
    void* pointer = handle.get<BufferHandle::Kind::Cpu>();
    return {handle, MemoryLocation::Host, static_cast<std::byte*>(pointer), pointer};
  }

  std::unique_ptr<backend::Queue> make_queue() override { return std::make_unique<CpuQueue>(); }

  bool can_fill(Region /*dst*/, std::span<const Axis> /*axes*/,
                std::size_t /*element_size*/) const override {
    return true;
  }
  bool can_copy(Region /*dst*/, Region /*src*/, const StridedCopy& /*copy*/) const override {
    return true;
  }
};

class CpuDriver final : public backend::Driver {
 public:
  int device_count() override { return 1; }
  std::unique_ptr<backend::Backend> open(int /*index*/) override {
    return std::make_unique<CpuBackend>();
  }
};

}  // namespace

std::unique_ptr<backend::Driver> make_cpu_driver() { return std::make_unique<CpuDriver>(); }

}  // namespace ferry::detail
