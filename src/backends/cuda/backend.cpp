#include "backends/cuda/backend.hpp"

#include "backends/cuda/addresses.hpp"
#include "backends/cuda/memset.hpp"
#include "backends/cuda/pointers.hpp"
#include "backends/cuda/queue.hpp"
#include "base/checked.hpp"

namespace ferry::cuda {
namespace {

using backend::Allocation;
using backend::Region;

constexpr std::size_t transfer_granularity = 64 * detail::KiB;

}  // namespace

Backend::Backend(System& system, int ordinal)
    : system_(system),
      context_(system.api, ordinal, system.device_count),
      kernels_(context_, system.ptx),
      allocator_(context_) {}

backend::Description Backend::describe() const {
  const Properties& properties = context_.properties();
  const std::string& problem = kernels_.problem();
  backend::Description description{
      .info = {.description = problem.empty() ? properties.name
                                              : properties.name + " (no kernels: " + problem + ')',
               .backend = EventBackend::Cuda,
               .total_memory = properties.total_memory,
               .max_allocation = properties.total_memory,
               .alignment = Allocator::alignment,
               .clock = TimingClock::Device},
      .execution = backend::Execution::Queued,
      .locations = allocator_.locations(),
      .allocation_alignment = Allocator::alignment,
      .handle_kind = BufferHandle::Kind::Cuda,
      .transfer = {{HostTransferStorageKind::CudaPinned, MemoryLocation::HostCached,
                    transfer_granularity}},
      .queues_wait = true,
      .allocation_granularity = Allocator::granularity,
      .most_rows_without_table = ThreadMap::most_rows};
  if (properties.shares_managed_memory) {
    description.managed = {HostTransferStorageKind::CudaManaged, MemoryLocation::Unified,
                           transfer_granularity};
  }
  return description;
}

Allocation Backend::allocate(std::size_t size, MemoryLocation location) {
  return allocator_.allocate(size, location);
}

void Backend::free(const Allocation& allocation) noexcept { allocator_.free(allocation); }

Allocation Backend::adopt(const BufferHandle& handle) {
  const Context::Scope scope(context_);
  return describe_foreign(context_, handle);
}

std::optional<Allocation> Backend::pin(std::span<std::byte> bytes, bool read_only) {
  return system_.registrations.pin(context_, bytes, read_only);
}

void Backend::unpin(const Allocation& allocation) noexcept {
  system_.registrations.unpin(context_, allocation.host);
}

std::optional<Allocation> Backend::find_pinned(std::span<std::byte> bytes, bool to_write) const {
  return system_.registrations.find_foreign(context_, bytes, to_write);
}

std::optional<std::size_t> Backend::free_memory() const { return allocator_.free_bytes(); }

void Backend::prepare() {
  const Context::Scope scope(context_);
  kernels_.load_all();
}

void Backend::synchronize_context() {
  const Context::Scope scope(context_);
  context_.api().context_synchronize();
}

std::unique_ptr<backend::Queue> Backend::make_queue() {
  return cuda::make_queue(context_, kernels_);
}

std::unique_ptr<backend::Queue> Backend::borrow_queue(void* native_handle) {
  return cuda::borrow_queue(context_, kernels_, static_cast<CUstream>(native_handle));
}

bool Backend::can_fill(Region dst, std::span<const backend::Axis> axes,
                       std::size_t element_size) const {
  if (dst.owner != this || !is_mapped(dst)) return false;
  return can_memset(kernel_address(dst), axes, element_size) || kernels_.can_fill();
}

bool Backend::can_copy(Region dst, Region src, const backend::StridedCopy& copy) const {
  return kernels_.should_copy(dst, src, copy);
}

bool Backend::can_decode(Region dst, const backend::QuantizedRows& rows,
                         const backend::StridedCopy& copy) const {
  return kernels_.can_decode(dst, rows, copy);
}

bool Backend::reaches(const backend::Backend& peer) const {
  const auto* other = dynamic_cast<const Backend*>(&peer);
  return other != nullptr && &other->system_ == &system_;
}

}  // namespace ferry::cuda
