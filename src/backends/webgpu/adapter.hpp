#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "backends/webgpu/api.hpp"

namespace ferry::webgpu {

/// The facts about an adapter that its `WGPUDevice` cannot give.
struct AdapterInfo {
  AdapterInfo(const Api& api, WGPUAdapter adapter);

  /// Returns the size of a discrete GPU's memory if Vulkan reports it, and otherwise that of the
  /// host's.
  [[nodiscard]] std::size_t memory() const;

  std::string name;
  WGPUAdapterType type;
  std::uint32_t vendor_id;
  std::uint32_t device_id;
};

/// Returns the adapters of a new instance: discrete GPUs first, and software renderers last. They
/// are never released.
std::vector<WGPUAdapter> list_adapters(const Api& api);

/// Creates a device with the adapter's highest limits, and with timestamp queries if it has them.
Owned<WGPUDevice> request_device(const Api& api, WGPUAdapter adapter);

/// False if the operating system shows no GPU to any driver.
bool may_have_gpu();

}  // namespace ferry::webgpu
