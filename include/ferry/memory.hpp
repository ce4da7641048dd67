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

/// The state of one of a device's memory pools. The CPU has only one pool, which also holds the
/// transfer buffers of kind `Cpu`.
struct MemoryStats {
  std::size_t active_bytes = 0;  ///< The bytes that users or work in flight hold.
  std::size_t peak_bytes = 0;    ///< The highest that `active_bytes` has been.
  std::size_t cached_bytes = 0;  ///< The bytes that the pool keeps free for reuse.
  /// The limit on active and cached bytes together. Until `set_memory_limit` is called, it is those
  /// bytes plus the device's free memory, or all of the device's memory if the free amount is
  /// unknown.
  std::size_t limit_bytes = 0;
  std::size_t active_allocations = 0;  ///< How many allocations make up `active_bytes`.
  std::size_t device_allocations = 0;  ///< How often the pool has asked the device for memory.
  /// The host memory through which this device's transfers are staged. The figures above exclude
  /// it.
  std::size_t staging_bytes = 0;
  /// How often staging used pageable memory because pinning was refused.
  std::size_t staging_fallbacks = 0;

  friend bool operator==(const MemoryStats&, const MemoryStats&) = default;
};

/// Returns the state of the pool from which `device` allocates buffers for `location`.
[[nodiscard]] MemoryStats memory_stats(const Device& device,
                                       MemoryLocation location = MemoryLocation::Device);

/// Limits the pool from which `device` allocates buffers for `location`. At the limit, the pool
/// frees its cache before it refuses a request with `OutOfMemory`. Memory that is in use is never
/// taken away.
void set_memory_limit(const Device& device, std::size_t bytes,
                      MemoryLocation location = MemoryLocation::Device);

/// Frees the memory that the device's pools keep for reuse. Memory that is in use is not affected.
void trim(const Device& device);

/// The interface through which a pool takes memory from your own allocator; see `set_allocator`.
/// Several threads may call it at once. Its functions must not use a `Pager`.
class DeviceAllocator {
 public:
  virtual ~DeviceAllocator() = default;

  /// Returns at least `size` bytes, as a handle that `Buffer::adopt` would accept. They must be
  /// aligned to `DeviceInfo::alignment`, and no earlier work on any stream may still be using them.
  /// Any exception is treated as `OutOfMemory`.
  virtual BufferHandle allocate(std::size_t size) = 0;

  /// Takes back memory that `allocate` returned. The library's work on that memory is complete.
  virtual void deallocate(const BufferHandle& handle) noexcept = 0;

  /// Returns how many more bytes the allocator could provide, which sets the pool's default limit.
  /// The default returns nothing, and then what the device has free counts instead.
  [[nodiscard]] virtual std::optional<std::size_t> free_bytes() const;
};

/// Makes the device's pool for `MemoryLocation::Device` take new memory from `allocator`, or from
/// the device again if `allocator` is null. Buffers, loads and pagers all use that pool. Memory
/// that is in use returns to the allocator that provided it, and keeps that allocator alive until
/// then.
void set_allocator(const Device& device, std::shared_ptr<DeviceAllocator> allocator);

/// The transfer buffers of one kind that users or work in flight hold, in the whole process.
struct HostTransferMemoryStats {
  std::size_t active_bytes = 0;        ///< The sum of the buffers' capacities.
  std::size_t peak_bytes = 0;          ///< The highest that `active_bytes` has been.
  std::size_t active_allocations = 0;  ///< The number of buffers.
  std::size_t peak_allocations = 0;    ///< The highest that `active_allocations` has been.

  friend bool operator==(const HostTransferMemoryStats&, const HostTransferMemoryStats&) = default;
};

/// Returns the figures for the transfer buffers of one kind.
[[nodiscard]] HostTransferMemoryStats host_transfer_memory_stats(HostTransferStorageKind kind);

/// Resets the peaks of `host_transfer_memory_stats(kind)` to the current values.
void reset_host_transfer_peak_memory(HostTransferStorageKind kind);

/// Returns the largest `capacity()` that a transfer buffer of `nbytes` can have, without allocating
/// one. Throws `Unsupported` if the device cannot meet the policy.
[[nodiscard]] std::size_t host_transfer_capacity_upper_bound(std::size_t nbytes,
                                                             HostTransferPolicy policy,
                                                             const Device& device = Device::best());

/// Describes the statistics as text, without blocking.
[[nodiscard]] std::string to_string(const MemoryStats& stats);
/// Describes the statistics as text, without blocking.
[[nodiscard]] std::string to_string(const HostTransferMemoryStats& stats);

}  // namespace ferry

#pragma GCC visibility pop
