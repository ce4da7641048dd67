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

/// A back end, with what the library keeps for it: pools, spare queues, pins, and whether it is
/// lost. It is never destroyed.
class OpenDevice {
 public:
  OpenDevice(Device device, std::unique_ptr<backend::Backend> backend);

  [[nodiscard]] const Device& device() const noexcept { return device_; }
  [[nodiscard]] backend::Backend& backend() const noexcept { return *backend_; }
  [[nodiscard]] const backend::Description& description() const noexcept { return description_; }
  [[nodiscard]] backend::Execution execution() const noexcept { return description_.execution; }

  /// The error that ended this device, if one has.
  [[nodiscard]] Failure loss() const noexcept {
    return lost_.load(std::memory_order_acquire) ? loss_ : nullptr;
  }

  /// Throws `InvalidState` in a forked child, unless the device needs nothing from the parent.
  void check_not_inherited() const;
  /// The same, and throws `DeviceLost` if it is.
  void check_usable() const;

  /// Makes calls to the back end, and takes note if they report that the device is lost.
  template <class Calls>
  decltype(auto) guard(Calls calls) {
    try {
      return calls();
    } catch (const Error& error) {
      if (error.code() == ErrorCode::DeviceLost) lose();
      throw;
    }
  }

  /// The location that the device gives when asked for `wanted`.
  [[nodiscard]] MemoryLocation nearest(MemoryLocation wanted) const noexcept;

  /// The pool for the nearest location.
  Pool& pool(MemoryLocation wanted);

  /// The pools for staging this device's transfers: its transfer memory, and plain host memory for
  /// when it has none to give.
  Pool* direct_staging();
  Pool& pageable_staging();
  void note_staging_fallback();
  [[nodiscard]] std::size_t staging_bytes();

  [[nodiscard]] MemoryStats memory_stats(MemoryLocation wanted);
  /// Gives back cached memory and spare queues.
  void trim();

  /// A queue of the caller's own, which is kept for reuse once it is dropped.
  std::shared_ptr<backend::Queue> lease_queue();
  /// A queue over the user's native stream.
  std::shared_ptr<backend::Queue> borrow_queue(void* native_handle);
  /// For a leased queue on which the user may leave work of their own.
  static void never_reuse(const std::shared_ptr<backend::Queue>& queue) noexcept;

  /// Has `commands` add to one of its queues, and places `marker` after them even if that fails,
  /// because some may be running. The marker stays null if none is. Returns the first failure.
  Failure issue(backend::Queue& queue, std::shared_ptr<backend::Marker>& marker,
                FunctionRef<void()> commands, bool timed = false) noexcept;

  PinTable& pins();
  Stream default_stream();

 private:
  /// What a forked child may not share with its parent.
  struct Resources {
    explicit Resources(OpenDevice& device);

    std::vector<std::unique_ptr<Pool>> pools;  // As `description_.locations`.
    std::optional<Pool> direct_staging;
    std::optional<Pool> pageable_staging;
    std::atomic<std::size_t> staging_fallbacks = 0;
    PinTable pins;

    std::mutex mutex;  // Guards the two below.
    std::vector<std::unique_ptr<backend::Queue>> spare_queues;
    std::optional<Stream> default_stream;
  };

  /// The deleter of a queue.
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
