#include "backends/webgpu/vulkan_memory.hpp"

#include <algorithm>
#include <array>
#include <span>

#include <dlfcn.h>

namespace ferry::webgpu {
namespace {

/// The parts of Vulkan 1.0 that this file needs. Their layouts are frozen, and declaring them here
/// means that no build needs the SDK.
namespace vk {

using Handle = void*;
using Result = std::int32_t;  // Negative for an error.

struct InstanceCreateInfo {
  std::uint32_t type = 1;
  std::array<std::uint64_t, 7> defaults{};
};

struct PhysicalDeviceProperties {
  std::uint32_t api_version;
  std::uint32_t driver_version;
  std::uint32_t vendor_id;
  std::uint32_t device_id;
  std::array<std::uint64_t, 101> rest;
};

struct MemoryHeap {
  static constexpr std::uint32_t device_local = 1;

  std::uint64_t size;
  std::uint32_t flags;
};

struct PhysicalDeviceMemoryProperties {
  std::uint32_t type_count;
  std::array<std::array<std::uint32_t, 2>, 32> types;
  std::uint32_t heap_count;
  std::array<MemoryHeap, 16> heaps;
};

/// The loader exports every function of Vulkan 1.0.
struct Loader {
  template <class Function>
  bool find(Function*& function, const char* name) const noexcept {
    function = reinterpret_cast<Function*>(dlsym(library, name));
    return function != nullptr;
  }

  bool open() noexcept {
    library = dlopen("libvulkan.so.1", RTLD_NOW | RTLD_LOCAL);  // wgpu-native keeps it loaded too.
    return library != nullptr && find(create_instance, "vkCreateInstance") &&
           find(destroy_instance, "vkDestroyInstance") &&
           find(list_gpus, "vkEnumeratePhysicalDevices") &&
           find(get_properties, "vkGetPhysicalDeviceProperties") &&
           find(get_memory, "vkGetPhysicalDeviceMemoryProperties");
  }

  void* library;
  Result (*create_instance)(const InstanceCreateInfo*, const void* allocator, Handle* instance);
  void (*destroy_instance)(Handle instance, const void* allocator);
  Result (*list_gpus)(Handle instance, std::uint32_t* count, Handle* gpus);
  void (*get_properties)(Handle gpu, PhysicalDeviceProperties*);
  void (*get_memory)(Handle gpu, PhysicalDeviceMemoryProperties*);
};

}  // namespace vk
}  // namespace

std::optional<std::size_t> vulkan_memory(std::uint32_t vendor_id, std::uint32_t device_id) {
  vk::Loader loader{};
  const vk::InstanceCreateInfo defaults;
  vk::Handle instance = nullptr;
  if (!loader.open() || loader.create_instance(&defaults, nullptr, &instance) < 0) return {};

  std::array<vk::Handle, 64> gpus{};
  auto count = static_cast<std::uint32_t>(gpus.size());
  if (loader.list_gpus(instance, &count, gpus.data()) < 0) count = 0;
  std::optional<std::size_t> largest;
  for (vk::Handle gpu : std::span(gpus).first(count)) {
    vk::PhysicalDeviceProperties properties{};
    loader.get_properties(gpu, &properties);
    if (properties.vendor_id != vendor_id || properties.device_id != device_id) continue;
    vk::PhysicalDeviceMemoryProperties memory{};
    loader.get_memory(gpu, &memory);
    for (const auto& [size, flags] : std::span(memory.heaps).first(memory.heap_count)) {
      if ((flags & vk::MemoryHeap::device_local) == 0) continue;
      largest = std::max<std::size_t>(largest.value_or(0), size);
    }
  }
  loader.destroy_instance(instance, nullptr);
  return largest;
}

}  // namespace ferry::webgpu
