#include "backends/webgpu/application.hpp"

#include <atomic>
#include <map>
#include <stdexcept>
#include <utility>
#include <vector>

#include <dlfcn.h>

namespace ferry::testing::webgpu {
namespace {

std::atomic<int> encoders_until_spoiled = -1;
thread_local bool encoded_copy = false;

/// What `pretend_adapters` was given, and the adapters that have been listed since.
std::vector<WGPUAdapterType> pretended_types;
std::map<WGPUAdapter, WGPUAdapterType> pretended_adapters;
std::atomic<WGPUAdapter> last_opened;
std::atomic<bool> timestamps_are_zero = false;

template <class Function>
Function* real(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

WGPUAdapter first_adapter() {
  static WGPUAdapter adapter = [] {
    WGPUInstanceExtras extras{{nullptr, static_cast<WGPUSType>(WGPUSType_InstanceExtras)},
                              WGPUInstanceBackend_Primary};
    const WGPUInstanceDescriptor descriptor{&extras.chain};
    WGPUInstance instance = wgpuCreateInstance(&descriptor);
    std::vector<WGPUAdapter> all(wgpuInstanceEnumerateAdapters(instance, nullptr, nullptr));
    if (all.empty()) throw std::runtime_error("wgpu-native finds no adapter");
    wgpuInstanceEnumerateAdapters(instance, nullptr, all.data());
    wgpuInstanceRelease(instance);
    return all.front();
  }();
  return adapter;
}

}  // namespace

OwnDevice::OwnDevice(Limits limits, bool tolerates_errors) : adapter(first_adapter()) {
  WGPULimits required{};
  wgpuAdapterGetLimits(adapter, &required);
  required.maxStorageBufferBindingSize = limits.binding;
  required.maxBufferSize = limits.buffer;
  WGPUDeviceDescriptor descriptor{
      .requiredLimits = &required,
      .deviceLostCallbackInfo = {.mode = WGPUCallbackMode_AllowSpontaneous}};
  if (tolerates_errors) descriptor.uncapturedErrorCallbackInfo.callback = [](auto...) {};
  const auto answer = [](WGPURequestDeviceStatus, WGPUDevice made, WGPUStringView, void* self,
                         void*) { static_cast<OwnDevice*>(self)->device = made; };
  wgpuAdapterRequestDevice(adapter, &descriptor,
                           {nullptr, WGPUCallbackMode_AllowSpontaneous, answer, this});
  if (device == nullptr) throw std::runtime_error("the adapter gave no device");
}

OwnDevice::~OwnDevice() { wgpuDeviceRelease(device); }

OwnBuffer make_buffer(WGPUDevice device, std::size_t size, WGPUBufferUsage usage, bool mapped) {
  const WGPUBufferDescriptor descriptor{.usage = usage, .size = size, .mappedAtCreation = mapped};
  return {wgpuDeviceCreateBuffer(device, &descriptor), wgpuBufferRelease};
}

WGPUBuffer native_buffer(const Buffer& buffer) {
  return static_cast<WGPUBuffer>(buffer.handle().get<BufferHandle::Kind::WebGpu>());
}

void write(void* queue, const BufferView& view, const Bytes& bytes) {
  wgpuQueueWriteBuffer(static_cast<WGPUQueue>(queue), native_buffer(view.buffer()),
                       view.buffer().handle().offset() + view.offset(), bytes.data(), bytes.size());
}

void spoil_commands(int spared) { encoders_until_spoiled = spared; }

void pretend_adapters(std::vector<WGPUAdapterType> types) { pretended_types = std::move(types); }

WGPUAdapterType type_of_last_opened_adapter() { return pretended_adapters.at(last_opened); }

void zero_timestamps() { timestamps_are_zero = true; }

// These functions intercept the library's calls to wgpu, because a program's own symbols are found
// first.
// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

extern "C" std::size_t wgpuInstanceEnumerateAdapters(
    WGPUInstance instance, const WGPUInstanceEnumerateAdapterOptions* options,
    WGPUAdapter* adapters) {
  static auto* const list = real<decltype(::wgpuInstanceEnumerateAdapters)>(__func__);
  if (pretended_types.empty()) return list(instance, options, adapters);
  for (std::size_t i = 0; adapters != nullptr && i < pretended_types.size(); ++i) {
    std::vector<WGPUAdapter> fresh(list(instance, options, nullptr));
    list(instance, options, fresh.data());
    adapters[i] = fresh.at(0);
    pretended_adapters[adapters[i]] = pretended_types[i];
  }
  return pretended_types.size();
}

extern "C" WGPUStatus wgpuAdapterGetInfo(WGPUAdapter adapter, WGPUAdapterInfo* info) {
  static auto* const get = real<decltype(::wgpuAdapterGetInfo)>(__func__);
  const WGPUStatus status = get(adapter, info);
  if (pretended_adapters.contains(adapter)) info->adapterType = pretended_adapters.at(adapter);
  return status;
}

extern "C" WGPUFuture wgpuAdapterRequestDevice(WGPUAdapter adapter,
                                               const WGPUDeviceDescriptor* descriptor,
                                               WGPURequestDeviceCallbackInfo answer) {
  static auto* const request = real<decltype(::wgpuAdapterRequestDevice)>(__func__);
  last_opened = adapter;
  return request(adapter, descriptor, answer);
}

extern "C" void wgpuCommandEncoderResolveQuerySet(WGPUCommandEncoder encoder, WGPUQuerySet queries,
                                                  std::uint32_t first, std::uint32_t count,
                                                  WGPUBuffer dst, std::uint64_t offset) {
  static auto* const resolve = real<decltype(::wgpuCommandEncoderResolveQuerySet)>(__func__);
  if (!timestamps_are_zero) resolve(encoder, queries, first, count, dst, offset);
}

extern "C" void wgpuCommandEncoderCopyBufferToBuffer(WGPUCommandEncoder encoder, WGPUBuffer src,
                                                     std::uint64_t src_offset, WGPUBuffer dst,
                                                     std::uint64_t dst_offset, std::uint64_t size) {
  static auto* const copy = real<decltype(::wgpuCommandEncoderCopyBufferToBuffer)>(__func__);
  const bool first = !std::exchange(encoded_copy, true);
  const int until_spoiled =
      first && encoders_until_spoiled >= 0 ? encoders_until_spoiled.fetch_sub(1) : -1;
  copy(encoder, src, src_offset, dst, dst_offset, until_spoiled == 0 ? size - 1 : size);
}

extern "C" WGPUCommandBuffer wgpuCommandEncoderFinish(
    WGPUCommandEncoder encoder, const WGPUCommandBufferDescriptor* descriptor) {
  static auto* const finish = real<decltype(::wgpuCommandEncoderFinish)>(__func__);
  encoded_copy = false;
  return finish(encoder, descriptor);
}

// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

}  // namespace ferry::testing::webgpu
