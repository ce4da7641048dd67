#include "backends/webgpu/buffers.hpp"

#include <array>
#include <string_view>
#include <utility>

#include "base/checked.hpp"

namespace ferry::webgpu {
namespace {

using detail::fail;

constexpr const char* operation = "Buffer::adopt";

/// What each of WebGPU's usages allows. `MapRead` and `MapWrite` have no counterpart, because the
/// host sees none of this memory.
const std::array<std::pair<WGPUBufferUsage, BufferUsage>, 6> usages{{
    {WGPUBufferUsage_CopySrc, BufferUsage::CopySrc | BufferUsage::Read},
    {WGPUBufferUsage_CopyDst, BufferUsage::CopyDst | BufferUsage::Write},
    {WGPUBufferUsage_Storage, BufferUsage::Storage},
    {WGPUBufferUsage_Uniform, BufferUsage::Uniform},
    {WGPUBufferUsage_Vertex, BufferUsage::Vertex},
    {WGPUBufferUsage_Index, BufferUsage::Index},
}};

[[noreturn]] void refuse_other_device() {
  fail(ErrorCode::DeviceMismatch, operation, ": the WGPUBuffer is another device's; use the ",
       "device that ferry::webgpu::adopt_device gives for its WGPUDevice");
}

/// Throws unless the buffer is valid and belongs to this device. No call of WebGPU's tells that
/// directly. But unmapping a buffer that is not mapped raises an error on its own device, and the
/// message says whether the buffer is still valid.
void check_usable(Session& session, WGPUBuffer buffer) {
  session.api().unmap(buffer);
  const detail::Failure error = detail::attempt([&] { session.check(); });
  if (!error) refuse_other_device();
  if (std::string_view(error->what()).ends_with("not mapped")) return;
  fail(ErrorCode::InvalidState, "the WGPUBuffer has been destroyed, or was never valid");
}

}  // namespace

backend::Allocation Buffers::allocate(std::size_t size) {
  // Every usage is set, because the pool may use the memory for any buffer. The library enforces
  // each buffer's own usage.
  WGPUBufferUsage usage = WGPUBufferUsage_None;
  for (const auto& [native, allowed] : usages) usage |= native;
  Owned<WGPUBuffer> buffer = Session(context_).create_buffer(size, usage);
  const std::lock_guard lock(mutex_);
  ours_.insert(buffer.get());
  return {BufferHandle::webgpu(buffer.release(), size)};
}

void Buffers::free(const backend::Allocation& allocation) noexcept {
  WGPUBuffer buffer = buffer_of(allocation.handle);
  {
    const std::lock_guard lock(mutex_);
    ours_.erase(buffer);
  }
  context_.release(buffer);
}

backend::Allocation Buffers::adopt(const BufferHandle& handle) {
  WGPUBuffer buffer = buffer_of(handle);
  const bool ours = is_ours(buffer);
  if (!ours && !device_shared_) refuse_other_device();

  const WGPUBufferUsage usage = context_.api().buffer_usage(buffer);
  if ((usage & (WGPUBufferUsage_MapRead | WGPUBufferUsage_MapWrite)) != 0) {
    fail(ErrorCode::Unsupported, operation, ": a mappable WGPUBuffer may be mapped at any time, ",
         "and then cannot be copied; wrap its mapped range with BufferView::wrap instead");
  }
  const std::size_t size = context_.api().buffer_size(buffer);
  detail::check_within(operation, handle.offset(), handle.size(), size);
  if (handle.offset() + handle.size() > round_down(size, word)) {
    fail(ErrorCode::InvalidArgument, operation, ": WebGPU cannot reach the end of a buffer of ",
         size, " bytes; round its size up to a multiple of 4");
  }
  if (!ours) {
    Session session(context_);
    session.api().unmap(buffer);  // The user may have created it mapped.
    check_usable(session, buffer);
  }

  backend::Allocation allocation{handle};
  for (const auto& [native, allowed] : usages) {
    if ((usage & native) == 0) allocation.forbidden |= allowed;
  }
  return allocation;
}

Position Buffers::locate(backend::Region region) {
  const BufferHandle& handle = region.allocation->handle;
  WGPUBuffer buffer = buffer_of(handle);
  if (!is_ours(buffer)) {
    Session session(context_);
    check_usable(session, buffer);
  }
  return {buffer, handle.offset() + region.offset};
}

bool Buffers::is_ours(WGPUBuffer buffer) {
  const std::lock_guard lock(mutex_);
  return ours_.contains(buffer);
}

}  // namespace ferry::webgpu
