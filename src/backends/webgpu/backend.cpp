#include "backends/webgpu/backend.hpp"

#include "backends/webgpu/on_device.hpp"

namespace ferry::webgpu {

Backend::Backend(const Api& api, AdapterInfo adapter_info, Owned<WGPUDevice> device,
                 Context::Maker maker)
    : adapter_info_(std::move(adapter_info)),
      memory_(adapter_info_.memory()),
      context_(api, std::move(device), maker),
      resources_(context_) {
  if (maker == Context::Maker::User) resources_.buffers.note_device_shared();
}

WGPUDevice Backend::share_device() noexcept {
  resources_.buffers.note_device_shared();
  return context_.device();
}

backend::Description Backend::describe() const {
  const std::size_t largest = std::min<std::size_t>(context_.limits().maxBufferSize, memory_);
  return {.info = {.description = adapter_info_.name,
                   .backend = EventBackend::WebGpu,
                   .hardware = adapter_info_.type != WGPUAdapterType_CPU,
                   .total_memory = memory_,
                   .max_allocation = round_down(largest, binding_alignment),
                   .alignment = binding_alignment,
                   .clock = resources_.clock ? TimingClock::Device : TimingClock::Host},
          .execution = backend::Execution::Queued,
          .allocation_alignment = binding_alignment,
          .handle_kind = BufferHandle::Kind::WebGpu,
          .queues_wait = true,
          // Mesa's software driver holds each submission until the one before has run.
          .nonblocking_depth = 0,
          .exclusive_usage = binding_usage};
}

backend::Allocation Backend::allocate(std::size_t size, MemoryLocation /*location*/) {
  return resources_.buffers.allocate(size);
}

void Backend::free(const backend::Allocation& allocation) noexcept {
  resources_.buffers.free(allocation);
}

backend::Allocation Backend::adopt(const BufferHandle& handle) {
  return resources_.buffers.adopt(handle);
}

std::size_t Backend::staging_bytes() const {
  return resources_.uploads.bytes() + resources_.downloads.bytes();
}

void Backend::trim() noexcept {
  resources_.uploads.trim();
  resources_.downloads.trim();
}

std::unique_ptr<backend::Queue> Backend::make_queue() { return webgpu::make_queue(resources_); }

std::unique_ptr<backend::Queue> Backend::borrow_queue(void* native_handle) {
  if (native_handle == nullptr) {
    detail::fail(ErrorCode::InvalidArgument, "Stream::borrow: the WGPUQueue is null");
  }
  return webgpu::make_queue(resources_, static_cast<WGPUQueue>(native_handle));
}

bool Backend::can_fill(backend::Region dst, std::span<const backend::Axis> axes,
                       std::size_t element_size) const {
  return webgpu::can_fill(context_.api(), buffer_of(dst.allocation->handle), axes, element_size);
}

}  // namespace ferry::webgpu
