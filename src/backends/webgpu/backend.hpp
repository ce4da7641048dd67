#pragma once

#include <ferry/backend.hpp>

#include "backends/webgpu/adapter.hpp"
#include "backends/webgpu/queue.hpp"

namespace ferry::webgpu {

class Backend final : public backend::Backend {
 public:
  Backend(const Api& api, AdapterInfo adapter_info, Owned<WGPUDevice> device, Context::Maker maker);

  [[nodiscard]] WGPUDevice device() const noexcept { return context_.device(); }
  /// The device, for the user to make objects on.
  WGPUDevice share_device() noexcept;

  backend::Description describe() const override;

  backend::Allocation allocate(std::size_t size, MemoryLocation location) override;
  void free(const backend::Allocation& allocation) noexcept override;
  backend::Allocation adopt(const BufferHandle& handle) override;
  std::size_t staging_bytes() const override;
  void trim() noexcept override;

  std::unique_ptr<backend::Queue> make_queue() override;
  std::unique_ptr<backend::Queue> borrow_queue(void* native_handle) override;

  bool can_fill(backend::Region dst, std::span<const backend::Axis> axes,
                std::size_t element_size) const override;

 private:
  const AdapterInfo adapter_info_;
  const std::size_t memory_;
  const Context context_;
  DeviceResources resources_;
};

}  // namespace ferry::webgpu
