#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>

#include <ferry/buffer_handle.hpp>
#include <ferry/device.hpp>
#include <ferry/memory_location.hpp>

#pragma GCC visibility push(default)

namespace ferry {

/// One of a device's pools. The CPU has one, which also holds transfer buffers of the `Cpu` kind.
struct MemoryStats {
  std::size_t active_bytes = 0;  ///< Held by users or by work in flight.
  std::size_t peak_bytes = 0;    ///< The most that has been active.
  std::size_t cached_bytes = 0;  ///< Taken from the device, and free for reuse.
  /// Bounds active and cached bytes together. Until one is set, it is those plus what the device
  /// has free, or all of its memory if that cannot be asked.
  std::size_t limit_bytes = 0;
  std::size_t active_allocations = 0;
  std::size_t device_allocations = 0;  ///< How often the pool has asked the device for more.
  /// Host memory that stages this device's transfers. It is no part of the figures above.
  std::size_t staging_bytes = 0;
  /// How often staging used pageable memory because pinning was refused.
  std::size_t staging_fallbacks = 0;

  friend bool operator==(const MemoryStats&, const MemoryStats&) = default;
};

/// The pool from which `device` serves `location`.
[[nodiscard]] MemoryStats memory_stats(const Device& device,
                                       MemoryLocation location = MemoryLocation::Device);

/// Bounds that pool. It gives its cache back before it refuses a request with `OutOfMemory`.
/// Memory in use is never taken away.
void set_memory_limit(const Device& device, std::size_t bytes,
                      MemoryLocation location = MemoryLocation::Device);

/// Gives back what all of the device's pools have cached.
void trim(const Device& device);

/// An engine's own allocator. Any thread may call it, and several at once. It must not use a pager.
class DeviceAllocator {
 public:
  virtual ~DeviceAllocator() = default;

  /// At least `size` bytes that `Buffer::adopt` would take, aligned to `DeviceInfo::alignment`, and
  /// that no earlier work still uses on any stream. Whatever it throws counts as `OutOfMemory`.
  virtual BufferHandle allocate(std::size_t size) = 0;

  /// Takes back what `allocate` gave. The library's work on it is complete.
  virtual void deallocate(const BufferHandle& handle) noexcept = 0;

  /// How much more it could give, which the pool's default limit then follows. By default it is
  /// empty, which means unknown.
  [[nodiscard]] virtual std::optional<std::size_t> free_bytes() const;
};

/// Has the pool of `MemoryLocation::Device`, and so buffers, loads and pagers, take memory from
/// `allocator` from now on, or from the device again if it is null. Memory in use goes back to
/// where it came from, and keeps its allocator alive until then.
void set_allocator(const Device& device, std::shared_ptr<DeviceAllocator> allocator);

/// The transfer buffers of one kind that users or work in flight hold, in the whole process.
struct HostTransferMemoryStats {
  std::size_t active_bytes = 0;  ///< The sum of their capacities.
  std::size_t peak_bytes = 0;
  std::size_t active_allocations = 0;
  std::size_t peak_allocations = 0;

  friend bool operator==(const HostTransferMemoryStats&, const HostTransferMemoryStats&) = default;
};

[[nodiscard]] HostTransferMemoryStats host_transfer_memory_stats(HostTransferStorageKind kind);

/// Sets the peaks to the current values.
void reset_host_transfer_peak_memory(HostTransferStorageKind kind);

/// The most that a transfer buffer of `nbytes` can be charged. Throws as making one would if the
/// device cannot meet the policy.
[[nodiscard]] std::size_t host_transfer_capacity_upper_bound(std::size_t nbytes,
                                                             HostTransferPolicy policy,
                                                             const Device& device = Device::best());

[[nodiscard]] std::string to_string(const MemoryStats& stats);
[[nodiscard]] std::string to_string(const HostTransferMemoryStats& stats);

}  // namespace ferry

#pragma GCC visibility pop
