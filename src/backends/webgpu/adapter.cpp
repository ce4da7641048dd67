#include "backends/webgpu/adapter.hpp"

#include <algorithm>
#include <array>
#include <filesystem>
#include <iterator>

#include "backends/webgpu/errors.hpp"
#include "backends/webgpu/vulkan_memory.hpp"
#include "base/system.hpp"

namespace ferry::webgpu {

AdapterInfo::AdapterInfo(const Api& api, WGPUAdapter adapter) {
  Padded<WGPUAdapterInfo> info{
      {.backendType = WGPUBackendType_Undefined, .adapterType = WGPUAdapterType_Unknown}};
  api.adapter_info(adapter, &info);
  name = text_of(info.device);
  type = info.adapterType;
  vendor_id = info.vendorID;
  device_id = info.deviceID;
  api.adapter_info_free(info);
}

std::size_t AdapterInfo::memory() const {
  const std::optional<std::size_t> own =
      type == WGPUAdapterType_DiscreteGPU ? vulkan_memory(vendor_id, device_id) : std::nullopt;
  return own.value_or(detail::usable_memory());
}

std::vector<WGPUAdapter> list_adapters(const Api& api) {
  // Only the primary back ends are used, because OpenGL would list each GPU a second time. Setting
  // a flag replaces the default flags, which may turn on Vulkan's validation layers.
  Padded<WGPUInstanceExtras> extras{
      {.chain = {nullptr, static_cast<WGPUSType>(api.release.instance_extras)},
       .backends = WGPUInstanceBackend_Primary,
       .flags = WGPUInstanceFlag_DiscardHalLabels}};
  const Padded<WGPUInstanceDescriptor> descriptor{{&extras.chain}};
  const auto instance = own(api.create_instance(&descriptor), api.instance_release);
  std::vector<WGPUAdapter> adapters(api.enumerate_adapters(instance.get(), nullptr, nullptr));
  if (!adapters.empty()) api.enumerate_adapters(instance.get(), nullptr, adapters.data());

  std::vector<WGPUAdapter> ranked;
  for (const WGPUAdapterType type : {WGPUAdapterType_DiscreteGPU, WGPUAdapterType_IntegratedGPU,
                                     WGPUAdapterType_Unknown, WGPUAdapterType_CPU}) {
    std::ranges::copy_if(adapters, std::back_inserter(ranked), [&](WGPUAdapter adapter) {
      return AdapterInfo(api, adapter).type == type;
    });
  }
  return ranked;
}

Owned<WGPUDevice> request_device(const Api& api, WGPUAdapter adapter) {
  Padded<WGPULimits> limits{};
  api.adapter_limits(adapter, &limits);
  const auto timestamps = static_cast<WGPUFeatureName>(api.release.timestamp_query);
  const WGPUDeviceDescriptor descriptor{
      .requiredFeatureCount = api.adapter_has_feature(adapter, timestamps) ? 1U : 0U,
      .requiredFeatures = &timestamps,
      .requiredLimits = &limits,
      .deviceLostCallbackInfo = {.mode = WGPUCallbackMode_AllowSpontaneous},
      .uncapturedErrorCallbackInfo = ErrorTrap::handler()};

  WGPUDevice device = nullptr;
  std::string refusal;
  // wgpu-native calls back before it returns.
  const auto answer = [](WGPURequestDeviceStatus /*status*/, WGPUDevice made,
                         WGPUStringView message, void* first, void* second) noexcept {
    *static_cast<WGPUDevice*>(first) = made;
    detail::attempt([&] { *static_cast<std::string*>(second) = one_line(message); });
  };
  api.request_device(
      adapter, &descriptor,
      {nullptr, WGPUCallbackMode_AllowSpontaneous, answer, static_cast<void*>(&device), &refusal});
  if (!device) detail::fail(ErrorCode::NoDevice, "the adapter gave no device: ", refusal);
  return own(device, api.device_release);
}

bool may_have_gpu() {
#ifdef __linux__
  // The device nodes of Mesa and AMD, NVIDIA, Tegra, WSL, Mali and Adreno.
  constexpr std::array nodes{"/dev/dri", "/dev/nvidiactl", "/dev/nvmap",
                             "/dev/dxg", "/dev/mali0",     "/dev/kgsl-3d0"};
  return std::ranges::any_of(nodes, [](const char* node) {
    std::error_code ignored;
    return std::filesystem::exists(node, ignored);
  });
#else
  return true;
#endif
}

}  // namespace ferry::webgpu
