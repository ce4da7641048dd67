#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include <ferry/backend.hpp>
#include <ferry/memory.hpp>
#include <ferry/stream.hpp>

#include "base/error.hpp"
#include "base/process.hpp"
#include "memory/pool.hpp"
#include "runtime/pin_table.hpp"

namespace ferry::detail {

/// A back end, together with the library's state for it: pools, spare queues, pins, and whether the
/// device is lost. An open device is never destroyed.
class OpenDevice {
 public:
  OpenDevice(Device device, std::unique_ptr<backend::Backend> backend);

  [[nodiscard]] const Device& device() const noexcept { return device_; }
  [[nodiscard]] backend::Backend& backend() const noexcept { return *backend_; }
  [[nodiscard]] const backend::Description& description() const noexcept { return description_; }
  [[nodiscard]] backend::Execution execution() const noexcept { return description_.execution; }

  /// Returns the error with which the device was lost, or null if it still works.
  [[nodiscard]] Failure loss() const noexcept {
    return lost_.load(std::memory_order_acquire) ? loss_ : nullptr;
  }

  /// Throws `InvalidState` in a forked child, unless the device needs nothing from the parent.
  void check_not_inherited() const;
  /// Calls `check_not_inherited`, and throws `DeviceLost` if the device has been lost.
  void check_usable() const;

  /// Runs `calls`, which use the back end, and marks the device as lost if they throw `DeviceLost`.
  template <class Calls>
  decltype(auto) guard(Calls calls) {
    try {
      return calls();
    } catch (const Error& error) {
      if (error.code() == ErrorCode::DeviceLost) lose();
      throw;
    }
  }

  /// Returns the location that the device provides when `wanted` is asked for.
  [[nodiscard]] MemoryLocation nearest(MemoryLocation wanted) const noexcept;

  /// Returns the pool for `nearest(wanted)`.
  Pool& pool(MemoryLocation wanted);

  /// The pools for staging this device's transfers. `direct_staging` holds the device's transfer
  /// memory, and is null for the CPU and for a device that has none. `pageable_staging` holds plain
  /// host memory, and is the fallback.
  Pool* direct_staging();
  Pool& pageable_staging();
  void note_staging_fallback();
  [[nodiscard]] std::size_t staging_bytes();

  [[nodiscard]] MemoryStats memory_stats(MemoryLocation wanted);
  /// Frees cached memory and spare queues.
  void trim();

  /// Returns a queue for the caller's sole use. Dropping the pointer keeps the queue as a spare.
  std::shared_ptr<backend::Queue> lease_queue();
  /// Returns a queue over the user's native stream.
  std::shared_ptr<backend::Queue> borrow_queue(void* native_handle);
  /// Keeps a leased queue from becoming a spare, because the user may leave their own work on it.
  static void never_reuse(const std::shared_ptr<backend::Queue>& queue) noexcept;

  /// Calls `commands` to add work to `queue`, and then places `marker` on the queue. The marker is
  /// placed even if `commands` throws, because some commands may be running. It stays null if the
  /// queue has nothing left to wait for. Returns the first failure.
  Failure issue(backend::Queue& queue, std::shared_ptr<backend::Marker>& marker,
                FunctionRef<void()> commands, bool timed = false) noexcept;

  PinTable& pins();
  Stream default_stream();

 private:
  /// The state that a forked child must not share with its parent.
  struct Resources {
    explicit Resources(OpenDevice& device);

    std::vector<std::unique_ptr<Pool>> pools;  // In the order of `description_.locations`.
    std::optional<Pool> direct_staging;
    std::optional<Pool> pageable_staging;
    std::atomic<std::size_t> staging_fallbacks = 0;
    PinTable pins;

    std::mutex mutex;  // Guards `spare_queues` and `default_stream`.
    std::vector<std::unique_ptr<backend::Queue>> spare_queues;
    std::optional<Stream> default_stream;
  };

  /// The deleter of a queue. It keeps a reusable queue as a spare.
  struct QueueReturn {
    OpenDevice* device;
    bool reusable;
    void operator()(backend::Queue* queue) const noexcept;
  };

  Resources& resources();
  void lose() noexcept;

  const Device device_;
  const std::unique_ptr<backend::Backend> backend_;
  const backend::Description description_;
  const ForkStamp fork_stamp_;
  ProcessLocal<Resources> resources_;

  std::atomic_flag losing_;
  std::atomic<bool> lost_ = false;
  Failure loss_;  // Written once, before `lost_`.
};

}  // namespace ferry::detail
