#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "backends/webgpu/api.hpp"

namespace ferry::webgpu {

/// What a device cannot tell of its adapter.
struct Identity {
  Identity(const Api& api, WGPUAdapter adapter);

  /// A discrete GPU's own, where Vulkan tells it, and otherwise the host's.
  [[nodiscard]] std::size_t memory() const;

  std::string name;
  WGPUAdapterType type;
  std::uint32_t vendor_id;
  std::uint32_t device_id;
};

/// The adapters of a new instance: discrete GPUs first, and software renderers last. They are kept
/// for good.
std::vector<WGPUAdapter> list_adapters(const Api& api);

/// A device with the highest limits that the adapter has, and with timestamps if it has those.
Owned<WGPUDevice> request_device(const Api& api, WGPUAdapter adapter);

/// False if the operating system shows no GPU to any driver.
bool may_have_gpu();

}  // namespace ferry::webgpu
