// How much memory a device has, against Vulkan's own headers and answer.

#include <algorithm>
#include <iostream>

#include <unistd.h>
#include <vulkan/vulkan_core.h>

#include "backends/webgpu/application.hpp"

namespace ferry::testing::webgpu {
namespace {

/// Returns the size of the named GPU's largest device-local heap, or zero if it is not found.
std::size_t largest_local_heap(const std::string& name) {
  const VkInstanceCreateInfo defaults{VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO};
  VkInstance instance = nullptr;
  if (vkCreateInstance(&defaults, nullptr, &instance) != VK_SUCCESS) return 0;
  std::uint32_t count = 0;
  vkEnumeratePhysicalDevices(instance, &count, nullptr);
  std::vector<VkPhysicalDevice> gpus(count);
  vkEnumeratePhysicalDevices(instance, &count, gpus.data());
  std::size_t largest = 0;
  for (VkPhysicalDevice gpu : gpus) {
    VkPhysicalDeviceProperties properties{};
    VkPhysicalDeviceMemoryProperties memory{};
    vkGetPhysicalDeviceProperties(gpu, &properties);
    vkGetPhysicalDeviceMemoryProperties(gpu, &memory);
    for (const VkMemoryHeap& heap : std::span(memory.memoryHeaps, memory.memoryHeapCount)) {
      if (properties.deviceName != name || !(heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT))
        continue;
      largest = std::max<std::size_t>(largest, heap.size);
    }
  }
  vkDestroyInstance(instance, nullptr);
  return largest;
}

TEST_F(WebGpuProcess, OnlyADiscreteGpuHasMemoryOfItsOwn) {
  const auto compare = [] {
    pretend_adapters({WGPUAdapterType_DiscreteGPU, WGPUAdapterType_IntegratedGPU});
    const DeviceInfo& discrete = Device::parse("webgpu:0").info();
    const DeviceInfo& integrated = Device::parse("webgpu:1").info();
    std::cerr << "discrete " << discrete.total_memory << ", integrated " << integrated.total_memory;
    _exit(discrete.total_memory == largest_local_heap(discrete.description) &&
                  integrated.total_memory == Device::cpu().info().total_memory
              ? 0
              : 1);
  };
  EXPECT_EXIT(compare(), ::testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace ferry::testing::webgpu
