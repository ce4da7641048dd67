#include "deferred_release.hpp"

#include <chrono>
#include <mutex>
#include <span>
#include <thread>
#include <unordered_map>
#include <utility>
#include <vector>

#include <ferry/stream.hpp>

namespace ferry::python {
namespace {

/// Holds memory until its device has finished all its work. One synchronisation releases all the
/// memory that was added before it began.
class WaitingMemory {
 public:
  static WaitingMemory& instance() {
    static auto* const waiting = new WaitingMemory;
    return *waiting;
  }

  void add(const BufferView& view, bool is_leased) {
    const Device device = view.buffer().device();
    const std::lock_guard lock(mutex_);
    auto& [waiting, stream] = devices_[device];
    waiting.push_back(view);
    stream.submit(std::span(&view, is_leased ? 1 : 0), {}, [this, device] { release(device); });
    if (!is_leased) return;
    // The task above is skipped if the memory's last write failed, so a second task follows it.
    stream.recover();
    stream.submit([this, device] { release(device); });
  }

 private:
  struct PerDevice {
    std::vector<BufferView> waiting;
    Stream stream{Device::cpu()};
  };

  void release(const Device& device) {
    std::unique_lock lock(mutex_);
    const std::vector<BufferView> batch = std::exchange(devices_[device].waiting, {});
    lock.unlock();
    while (!batch.empty() && !try_synchronize(device)) {
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
    }
  }

  /// Waits for all of the device's earlier work, and returns true if none can still be running.
  /// CUDA refuses the wait while a graph is being captured.
  static bool try_synchronize(const Device& device) {
    try {
      synchronize_context(device);
      return true;
    } catch (const Error& error) {
      return error.code() == ErrorCode::DeviceLost;
    }
  }

  std::mutex mutex_;  // Guards `devices_`.
  std::unordered_map<Device, PerDevice> devices_;
};

}  // namespace

void release_after_device(const BufferView& view, bool is_leased) {
  static_cast<void>(Stream(view.buffer().device()));  // Throws in a forked child.
  WaitingMemory::instance().add(view, is_leased);
}

}  // namespace ferry::python
