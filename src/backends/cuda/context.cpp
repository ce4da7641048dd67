#include "backends/cuda/context.hpp"

#include <array>

#include "backends/cuda/numa.hpp"
#include "base/checked.hpp"

namespace ferry::cuda {
namespace {

using detail::as_size;

CUdevice device_at(const Api& api, int ordinal) {
  CUdevice device = 0;
  api.device_get(&device, ordinal);
  return device;
}

std::string text_from(const Function<PFN_cuDeviceGetName_v2000>& query, CUdevice device) {
  std::array<char, 256> text{};
  query(text.data(), text.size() - 1, device);
  return text.data();
}

int numa_node_of(const Api& api, CUdevice device) {
  int node = -1;
  // Drivers before 12.2 do not know the attribute.
  const CUresult asked =
      api.device_attribute.result(&node, CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID, device);
  if (asked == CUDA_SUCCESS && node >= 0) return node;
  return numa_node_of_pci_device(text_from(api.device_pci_bus_id, device), "/");
}

}  // namespace

Properties::Properties(const Api& api, CUdevice device)
    : name(text_from(api.device_name, device)), numa_node(numa_node_of(api, device)) {
  const auto value = [&](CUdevice_attribute attribute) {
    int answer = 0;
    api.device_attribute(&answer, attribute, device);
    return answer;
  };
  if (value(CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING) == 0) {
    detail::fail(ErrorCode::NoDevice, name, " lacks unified addressing");
  }
  api.device_memory(&total_memory, device);
  largest_pitch = as_size(value(CU_DEVICE_ATTRIBUTE_MAX_PITCH));
  maps_host_memory = value(CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY) != 0;
  registers_host_memory = value(CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED) != 0;
  registers_read_only = value(CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED) != 0;
  shares_registered_addresses =
      value(CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM) != 0;
  has_restricted_compute_mode = value(CU_DEVICE_ATTRIBUTE_COMPUTE_MODE) != CU_COMPUTEMODE_DEFAULT;
  compute_capability = 10 * value(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                       value(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  shares_managed_memory = value(CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY) != 0 &&
                          value(CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS) != 0;
}

Context::Scope::Scope(const Context& context) : api_(context.api_) {
  CUcontext handle = context.handle();
  api_.exchange_capture_mode(&capture_mode_);
  const CUresult pushed = api_.context_push.pointer(handle);
  if (pushed != CUDA_SUCCESS) api_.exchange_capture_mode.succeeds(&capture_mode_);
  api_.context_push.check(pushed);
}

Context::Scope::~Scope() {
  if (detail::ExitGate::is_abandoned()) return;
  CUcontext popped = nullptr;
  api_.context_pop.succeeds(&popped);
  api_.exchange_capture_mode.succeeds(&capture_mode_);
}

Context::Context(const Api& api, int ordinal, int device_count)
    : api_(api),
      ordinal_(ordinal),
      device_(device_at(api, ordinal)),
      properties_(api, device_),
      connected_(as_size(device_count)) {
  if (!properties_.has_restricted_compute_mode) return;
  // Only making a context tells whether the device is free. The context is released again, because
  // keeping it would lock other processes out.
  CUcontext trial = nullptr;
  api_.context_retain(&trial, device_);
  api_.context_release(device_);
}

Context::~Context() {
  if (handle_ == nullptr) return;
  detail::attempt([this] {
    const detail::ExitGate gate;
    api_.context_release(device_);
  });
}

CUcontext Context::handle() const {
  if (CUcontext retained = handle_) return retained;
  const std::lock_guard lock(retaining_);
  if (handle_ == nullptr) {
    const detail::ExitGate gate;
    CUcontext retained = nullptr;
    if (const CUresult result = api_.context_retain.result(&retained, device_)) {
      detail::fail(ErrorCode::NoDevice, "cannot open cuda:", ordinal_, ": ",
                   api_.context_retain.name, " failed with ", describe(result));
    }
    handle_ = retained;
  }
  return handle_;
}

void Context::clean_up(detail::FunctionRef<void()> calls) const noexcept {
  const auto within_scope = [&] {
    const Scope scope(*this);
    calls();
  };
  if (detail::attempt(within_scope)) detail::attempt(within_scope);
}

void Context::connect(const Context& peer) const {
  if (connected_[as_size(peer.ordinal_)].test_and_set()) return;
  // Failures are ignored, because without peer access the driver copies through the host.
  int possible = 0;
  if (api_.device_can_access_peer.succeeds(&possible, device_, peer.device_) && possible != 0) {
    api_.context_enable_peer.succeeds(peer.handle(), 0);
  }
}

}  // namespace ferry::cuda
