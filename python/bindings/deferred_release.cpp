#include "deferred_release.hpp"

#include <mutex>
#include <unordered_map>
#include <utility>
#include <vector>

#include <ferry/stream.hpp>

namespace ferry::python {
namespace {

/// Memory that waits for a device to finish all its work. One wait serves all that came before it.
class WaitingMemory {
 public:
  static WaitingMemory& instance() {
    static auto* const waiting = new WaitingMemory;
    return *waiting;
  }

  void add(const Device& device, DeviceMemory memory) {
    const std::lock_guard lock(mutex_);
    auto& [waiting, stream] = devices_[device];
    waiting.push_back(std::move(memory));
    stream.submit([this, device] { release(device); });
  }

 private:
  struct PerDevice {
    std::vector<DeviceMemory> waiting;
    Stream stream{Device::cpu()};
  };

  void release(const Device& device) {
    std::unique_lock lock(mutex_);
    const std::vector<DeviceMemory> batch = std::exchange(devices_[device].waiting, {});
    lock.unlock();
    try {
      if (!batch.empty()) synchronize_context(device);
    } catch (const Error&) {
      return;  // It is the borrower's work that failed. A failed task would skip the later ones.
    }
  }

  std::mutex mutex_;  // Guards `devices_`.
  std::unordered_map<Device, PerDevice> devices_;
};

}  // namespace

void release_after_stream(void* native_stream, DeviceMemory memory) {
  const Device device = memory.view.buffer().device();
  // Only the legacy default stream is sure to exist. Borrowing it also refuses a forked child.
  const Stream legacy = Stream::borrow(device, nullptr);
  if (native_stream == legacy.native_handle()) {
    legacy.launch({}, {}, [kept = std::move(memory)](void* /*native*/) {});
  } else {
    WaitingMemory::instance().add(device, std::move(memory));
  }
}

}  // namespace ferry::python
