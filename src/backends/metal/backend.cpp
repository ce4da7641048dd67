#include "backends/metal/backend.hpp"

#include <utility>

#include "backends/metal/queue.hpp"
#include "base/checked.hpp"
#include "base/system.hpp"

namespace ferry::metal {
namespace {

using backend::Allocation;
using detail::fail;

/// The alignment that a kernel's constant buffer needs on any Mac.
constexpr std::size_t buffer_alignment = 256;

class Backend final : public backend::Backend {
 public:
  explicit Backend(Id device)
      : device_(Ref::retain(device)), unified_(mtl::has_unified_memory(device)), kernels_(device) {}

  backend::Description describe() const override {
    using enum MemoryLocation;
    const AutoreleasePool pool;
    const std::size_t page = detail::page_size();
    return {.info = {.description = ns::text(mtl::name(device_)),
                     .backend = EventBackend::Metal,
                     .total_memory = mtl::working_set_size(device_),
                     .max_allocation = mtl::max_buffer_length(device_) / page * page,
                     .alignment = buffer_alignment,
                     .clock = TimingClock::ActiveTime},
            .execution = backend::Execution::Queued,
            // With unified memory, a private buffer would only add a copy of each byte.
            .locations = {unified_ ? Unified : Device, DeviceHost},
            .allocation_alignment = page,
            .handle_kind = BufferHandle::Kind::Metal,
            .transfer = {{HostTransferStorageKind::MetalShared, DeviceHost, page}},
            // The GPU's watchdog ends long waits, so work is held on the host until its turn.
            .queues_wait = false,
            .nonblocking_depth = 0};
  }

  Allocation allocate(std::size_t size, MemoryLocation location) override {
    const AutoreleasePool pool;
    Id buffer = new_buffer(device_, size, location).detach();
    return {BufferHandle::metal(buffer, size), location, host_bytes(buffer)};
  }
  void free(const Allocation& allocation) noexcept override {
    const Ref released(allocation.handle.get<BufferHandle::Kind::Metal>());
  }

  Allocation adopt(const BufferHandle& handle) override {
    constexpr const char* operation = "Buffer::adopt";
    const AutoreleasePool pool;
    Id buffer = handle.get<BufferHandle::Kind::Metal>();
    check_foreign(operation, buffer, "MTLBuffer", mtl::contents);
    detail::check_within(operation, handle.offset(), handle.size(), mtl::length(buffer));
    if (mtl::storage_mode(buffer) == mtl::StorageMode::Managed) {
      fail(ErrorCode::Unsupported, operation,
           ": the MTLBuffer is managed, so its two copies may differ; make it shared or private");
    }
    std::byte* const host = host_bytes(buffer);
    if (host == nullptr) return {handle};
    return {handle, unified_ ? MemoryLocation::Unified : MemoryLocation::DeviceHost,
            host + handle.offset()};
  }

  std::unique_ptr<backend::Queue> make_queue() override {
    const AutoreleasePool pool;
    return metal::make_queue(device_, kernels_);
  }
  std::unique_ptr<backend::Queue> borrow_queue(void* native_handle) override {
    const AutoreleasePool pool;
    check_foreign("Stream::borrow", native_handle, "MTLCommandQueue", mtl::command_buffer);
    return metal::borrow_queue(device_, kernels_, native_handle);
  }

  bool can_fill(backend::Region /*dst*/, std::span<const backend::Axis> axes,
                std::size_t element_size) const override {
    const bool dense =
        axes.empty() || (axes.size() == 1 && std::cmp_equal(axes[0].dst_stride, element_size));
    return dense && Kernels::pattern_size % element_size == 0;
  }

 private:
  /// Throws unless the user's object has the protocol and belongs to this device. Metal would abort
  /// otherwise. `typical` is a method that identifies the protocol.
  void check_foreign(const char* operation, Id object, const char* protocol,
                     const objc::MessageName& typical) const {
    if (!objc::responds_to(object, typical) || !objc::responds_to(object, mtl::device)) {
      fail(ErrorCode::InvalidArgument, operation, ": the handle is not an ", protocol);
    }
    Id owner = mtl::device(object);
    if (mtl::registry_id(owner) == mtl::registry_id(device_)) return;
    fail(ErrorCode::DeviceMismatch, operation, ": the ", protocol, " belongs to ",
         ns::text(mtl::name(owner)), ", not to ", ns::text(mtl::name(device_)));
  }

  const Ref device_;
  const bool unified_;
  const Kernels kernels_;
};

}  // namespace

std::unique_ptr<backend::Backend> make_backend(Id device) {
  return std::make_unique<Backend>(device);
}

}  // namespace ferry::metal
