#pragma once

#include <atomic>
#include <mutex>
#include <unordered_set>

#include <ferry/backend.hpp>

#include "backends/webgpu/context.hpp"

namespace ferry::webgpu {

/// The usages with which the user's own commands bind a buffer. WebGPU lets no dispatch both read
/// and write one `WGPUBuffer`, even in different ranges, so a buffer with any of these gets a
/// `WGPUBuffer` to itself.
inline constexpr BufferUsage binding_usage =
    BufferUsage::Storage | BufferUsage::Uniform | BufferUsage::Vertex | BufferUsage::Index;

inline WGPUBuffer buffer_of(const BufferHandle& handle) {
  return static_cast<WGPUBuffer>(handle.get<BufferHandle::Kind::WebGpu>());
}

/// The `WGPUBuffer`s of a device: those that the pool divides, and the user's.
class Buffers {
 public:
  explicit Buffers(const Context& context) noexcept : context_(context) {}

  backend::Allocation allocate(std::size_t size);
  void free(const backend::Allocation& allocation) noexcept;

  /// Takes a user's buffer. Throws for any buffer that would make wgpu abort later.
  backend::Allocation adopt(const BufferHandle& handle);

  /// Returns the region's buffer and offset. Throws if the user has destroyed the buffer, because
  /// wgpu would abort on using it.
  [[nodiscard]] Position locate(backend::Region region);

  /// Notes that the user has the device, and so may have made buffers on it.
  void note_device_shared() noexcept { device_shared_ = true; }

 private:
  [[nodiscard]] bool is_ours(WGPUBuffer buffer);

  const Context& context_;
  std::atomic<bool> device_shared_ = false;
  std::mutex mutex_;  // Guards `ours_`.
  std::unordered_set<WGPUBuffer> ours_;
};

}  // namespace ferry::webgpu
