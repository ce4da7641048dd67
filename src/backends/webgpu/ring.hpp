#pragma once

#include <atomic>
#include <cstddef>
#include <list>
#include <mutex>
#include <optional>

#include "backends/webgpu/context.hpp"

namespace ferry::webgpu {

/// A pool of mappable buffers of one size and direction, shared by all of a device's streams. They
/// are reused because making one costs several times as much as filling it.
class Ring {
 public:
  /// How many slots a transfer has in flight before it waits for the oldest.
  static constexpr std::size_t depth = 4;

  struct Release {
    Ring* ring;
    void operator()(WGPUBuffer buffer) const noexcept;
  };

  /// One buffer of the ring. A slot that is dropped, and not put back, is freed whatever its state.
  /// Never drop one while holding a `Session`, because freeing takes the same lock.
  struct Slot {
    std::unique_ptr<WGPUBufferImpl, Release> buffer;
    Signal mapped;  ///< Null while no one has asked to map it.
  };

  Ring(const Context& context, WGPUMapMode mode, std::size_t slot_size) noexcept
      : context_(context), mode_(mode), slot_size_(slot_size) {}

  [[nodiscard]] const Context& context() const noexcept { return context_; }
  [[nodiscard]] std::size_t slot_size() const noexcept { return slot_size_; }
  [[nodiscard]] std::size_t bytes() const noexcept { return slots_ * slot_size_; }

  /// Returns the slot that has been idle longest, or a new one. It never waits for a slot that
  /// another thread holds.
  [[nodiscard]] Slot take();
  void put_back(Slot slot);
  void trim() noexcept;

 private:
  std::optional<Slot> reuse();

  const Context& context_;
  const WGPUMapMode mode_;
  const std::size_t slot_size_;
  std::atomic<std::size_t> slots_ = 0;
  std::mutex mutex_;  // Guards `idle_`.
  std::list<Slot> idle_;
};

}  // namespace ferry::webgpu
