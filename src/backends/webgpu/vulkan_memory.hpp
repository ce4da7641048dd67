#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

namespace ferry::webgpu {

/// The size of the largest heap that is local to the GPU with these PCI identifiers, which WebGPU
/// does not tell. Empty if Vulkan is absent or has no such GPU.
std::optional<std::size_t> vulkan_memory(std::uint32_t vendor_id, std::uint32_t device_id);

}  // namespace ferry::webgpu
