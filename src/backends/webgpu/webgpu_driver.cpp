#include "backends/webgpu/webgpu_driver.hpp"

#include <algorithm>
#include <mutex>

#include <ferry/webgpu.hpp>

#include "backends/webgpu/backend.hpp"
#include "base/checked.hpp"
#include "base/process.hpp"

namespace ferry::webgpu {
namespace {

using detail::fail;

/// The smallest limit on buffers and bindings that a user's device may have, for the patcher to
/// work.
constexpr std::size_t least_buffer_limit = 64 * detail::KiB;

/// Holds the loaded library, and every adapter and adopted device by its index. It is never
/// destroyed.
class System {
 public:
  /// Throws `NoDevice` if the library cannot be loaded.
  static System& instance() {
    static constinit detail::ProcessLocal<std::mutex> mutex;  // Guards `system`.
    static constinit System* system = nullptr;
    const std::lock_guard lock(mutex.get());
    if (system == nullptr) system = new System;
    if (system->fork_stamp_.inherited()) {
      fail(ErrorCode::NoDevice, "WebGPU was initialised before fork(), so the child cannot use ",
           "it; start the child with exec or spawn");
    }
    return *system;
  }

  int device_count() {
    const std::lock_guard lock(mutex_);
    return static_cast<int>(entries_.size());
  }

  std::unique_ptr<Backend> open(int index) {
    const detail::ExitGate gate;
    const std::lock_guard lock(mutex_);
    Entry& entry = entries_[detail::as_size(index)];
    if (entry.adopted) api_.device_retain(entry.adopted);
    auto opened =
        std::make_unique<Backend>(api_, entry.adapter_info,
                                  entry.adopted ? own(entry.adopted, api_.device_release)
                                                : request_device(api_, entry.adapter),
                                  entry.adopted ? Context::Maker::User : Context::Maker::Library);
    detail::ExitGate::install();
    entry.opened = opened.get();
    return opened;
  }

  /// Registers a user's device unless it is known already, and returns its index.
  int adopt(WGPUAdapter adapter, WGPUDevice device) {
    const std::lock_guard lock(mutex_);
    auto entry = std::ranges::find_if(entries_, [device](const Entry& known) {
      return known.adopted == device || (known.opened && known.opened->device() == device);
    });
    if (entry == entries_.end()) {
      check_limits(device);
      entry = entries_.insert(entry, {AdapterInfo(api_, adapter), nullptr, device});
      api_.device_retain(device);
    }
    return static_cast<int>(entry - entries_.begin());
  }

  /// Returns the `WGPUDevice` for the user. The device must be open.
  WGPUDevice share(int index) {
    const std::lock_guard lock(mutex_);
    return entries_[detail::as_size(index)].opened->share_device();
  }

 private:
  struct Entry {
    AdapterInfo adapter_info;
    WGPUAdapter adapter;  // One of these two is null.
    WGPUDevice adopted;
    Backend* opened = nullptr;
  };

  System() {
    const detail::ExitGate gate;
    for (WGPUAdapter adapter : list_adapters(api_)) {
      entries_.push_back({AdapterInfo(api_, adapter), adapter, nullptr});
    }
  }

  void check_limits(WGPUDevice device) const {
    Padded<WGPULimits> limits{};
    api_.device_limits(device, &limits);
    const std::uint64_t lower = std::min(limits.maxBufferSize, limits.maxStorageBufferBindingSize);
    if (lower >= least_buffer_limit) return;
    fail(ErrorCode::Unsupported, "adopt_device: the device limits buffers or storage bindings to ",
         lower, " bytes but ", least_buffer_limit, " are needed");
  }

  const Api api_{};
  const detail::ForkStamp fork_stamp_;
  std::mutex mutex_;  // Guards `entries_`.
  std::vector<Entry> entries_;
};

class Driver final : public backend::Driver {
 public:
  int device_count() override {
    if (const int count = System::instance().device_count(); count > 0) return count;
    fail(ErrorCode::NoDevice, "wgpu-native finds no adapter; install your GPU's Vulkan driver, or ",
         "Debian's libvulkan1 and mesa-vulkan-drivers for a software one");
  }
  bool may_have_hardware() const override { return may_have_gpu(); }
  std::unique_ptr<backend::Backend> open(int index) override {
    return System::instance().open(index);
  }
};

}  // namespace

std::unique_ptr<backend::Driver> make_driver() { return std::make_unique<Driver>(); }

Device adopt_device(WGPUAdapter adapter, WGPUDevice device) {
  if (adapter == nullptr || device == nullptr) {
    fail(ErrorCode::InvalidArgument, "adopt_device: the ", adapter ? "device" : "adapter",
         " is null");
  }
  const int index = System::instance().adopt(adapter, device);
  const Device adopted = Device::parse(detail::concat("webgpu:", index));
  static_cast<void>(adopted.info());
  return adopted;
}

WGPUDevice native_device(const Device& device) {
  if (!device.name().starts_with("webgpu:")) {
    fail(ErrorCode::DeviceMismatch, "native_device: ", device, " is not a WebGPU device");
  }
  static_cast<void>(device.info());
  return System::instance().share(device.index());
}

}  // namespace ferry::webgpu
