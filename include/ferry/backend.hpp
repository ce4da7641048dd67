#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include <ferry/buffer_handle.hpp>
#include <ferry/buffer_usage.hpp>
#include <ferry/device.hpp>
#include <ferry/error.hpp>
#include <ferry/memory_location.hpp>
#include <ferry/quantized_rows.hpp>
#include <ferry/strided_copy.hpp>

#pragma GCC visibility push(default)

/// The interface that every device implements, including the built-in ones. A back end only moves
/// bytes and says when it is done. The library takes care of order, lifetime, pooling, staging,
/// checks and the spread of failure, so every call has valid arguments and at least one byte to
/// move.
///
/// A back end reports a failure by throwing `Error`. After `DeviceLost`, the device is not used
/// again.
namespace ferry::backend {

class Backend;

/// A block of memory that a back end has allocated, adopted or pinned.
struct Allocation {
  BufferHandle handle;  ///< The back end's own reference to the memory.
  MemoryLocation location = MemoryLocation::Device;  ///< The kind of memory.
  /// The host's address of the memory, or null if the host cannot see it.
  std::byte* host = nullptr;
  void* address = nullptr;  ///< The address for the device's kernels, or null if there is none.
  BufferUsage forbidden;    ///< The usage flags that adopted memory was not made for.
};

/// A position in an allocation, at which a command reads or writes.
struct Region {
  /// The back end that owns the allocation. It differs from the queue's own only where
  /// `Backend::reaches` allows that.
  const Backend* owner = nullptr;
  /// The allocation that the position lies in.
  const Allocation* allocation = nullptr;
  /// The position in bytes, counted from `allocation->handle.offset()`.
  std::size_t offset = 0;

  /// Returns the position that is `bytes` further on, or further back if `bytes` is negative.
  [[nodiscard]] Region operator+(std::int64_t bytes) const noexcept {
    return {owner, allocation, offset + static_cast<std::size_t>(bytes)};
  }
};

/// One of many contiguous copies between the same two regions.
struct Run {
  std::int64_t dst_offset;  ///< The distance in bytes from the destination's position.
  std::int64_t src_offset;  ///< The distance in bytes from the source's position.
  std::size_t size;         ///< The number of bytes to copy.
};

/// A point in a queue that can be waited for, like a CUDA event. It may outlive its queue, and
/// several threads may use it at once.
class Marker {
 public:
  virtual ~Marker() = default;

  /// Blocks until none of the commands before the marker is running, even if one has failed. Then
  /// throws if any command since the previous marker failed.
  virtual void wait() = 0;

  /// Returns the time between `start`, an earlier marker of the same queue, and this marker. Both
  /// were made with `timed` set, and have been waited for. Required unless `DeviceInfo::clock` is
  /// `Host`.
  virtual std::chrono::duration<double> since(const Marker& start) const;
};

/// Runs a device's commands in order. One thread at a time uses a queue, and the queue must stay
/// usable after a failure. A queue that is held up must not hold up any other. Offsets and sizes
/// need not be aligned.
class Queue {
 public:
  virtual ~Queue() = default;

  /// Copies `size` bytes from any host memory to the device. The host memory stays valid until the
  /// next marker is reached. The call may block, and may read the host's bytes at once.
  virtual void upload(Region dst, const std::byte* src, std::size_t size) = 0;
  /// Copies `size` bytes from the device to any host memory, which stays valid until the next
  /// marker is reached. The call may block, and may write the host's bytes at once.
  virtual void download(std::byte* dst, Region src, std::size_t size) = 0;

  /// Copies `size` bytes between allocations in any locations, or within one allocation. The two
  /// ranges do not overlap.
  virtual void copy(Region dst, Region src, std::size_t size) = 0;

  /// Returns a marker that follows the commands so far, and that records its time if `timed` is
  /// set. If the call throws, none of those commands may still be running. A device whose calls
  /// block returns null, as the default does.
  virtual std::unique_ptr<Marker> mark(bool timed);

  /// Makes many independent copies, in any order. The default calls `copy` for each.
  virtual void copy_runs(Region dst, Region src, std::span<const Run> runs);
  /// Makes many independent uploads, in any order. The default calls `upload` for each.
  virtual void upload_runs(Region dst, const std::byte* src, std::span<const Run> runs);
  /// Makes many independent downloads, in any order. The default calls `download` for each.
  virtual void download_runs(std::byte* dst, Region src, std::span<const Run> runs);

  /// Writes `element` at each position of `axes`, whose source strides are zero. It is called only
  /// where `Backend::can_fill` returns true.
  virtual void fill(Region dst, std::span<const Axis> axes, std::span<const std::byte> element);

  /// Copies with a change of layout and dtype. `dst` and `src` are the first element of each side.
  /// It is called only where `Backend::can_copy` returns true.
  virtual void copy_strided(Region dst, Region src, const StridedCopy& copy);

  /// Holds back later commands until `marker`, which belongs to another queue of this device, has
  /// been reached or has failed. Required if `Description::queues_wait` is set.
  virtual void wait(const Marker& marker);

  /// Returns the native stream that `Stream::launch` passes to the user. The default returns null.
  virtual void* native_handle();

  /// Calls `launch` with the native stream, after setting up whatever the user's own calls need,
  /// such as a current context. The default only calls it with `native_handle()`.
  virtual void launch(const std::function<void(void* native_handle)>& launch);

  /// Decodes the quantised weights at `src`, which `rows` describes, and writes them to `dst`. It
  /// works as `copy_strided` would if its source were the decoded weights as one f32 array, with
  /// the first element `origin` bytes into that array. It is called only where
  /// `Backend::can_decode` returns true.
  virtual void decode(Region dst, Region src, const QuantizedRows& rows, std::size_t origin,
                      const StridedCopy& copy);
};

/// Says how a queue's calls behave, from which the library decides which thread makes them.
enum class Execution : std::uint8_t {
  Blocking,  ///< Each call returns when its work is done, however long that takes.
  Queued,    ///< Each call returns at once, and markers tell when the work is done.
  Host,      ///< Each call does its work on the host's cores, and never waits for anything.
};

/// Describes host-visible memory that the device copies from and to directly.
struct TransferMemory {
  HostTransferStorageKind kind;  ///< What a transfer buffer reports as its `storage_kind()`.
  MemoryLocation location;       ///< The location to pass to `Backend::allocate`.
  std::size_t granularity;       ///< The unit that a transfer buffer's capacity is rounded up to.
};

/// Tells the library what a device has, and how its calls behave.
struct Description {
  /// What `Device::info` returns.
  DeviceInfo info;
  /// How the calls of the device's queues behave.
  Execution execution = Execution::Blocking;
  /// The locations that `Backend::allocate` supports. The first is used in place of any that is
  /// missing.
  std::vector<MemoryLocation> locations = {MemoryLocation::Device};
  /// The alignment of what `Backend::allocate` returns, and the unit of the sizes that it is asked
  /// for. It must be at least `info.alignment`.
  std::size_t allocation_alignment = 64;
  /// The kind of `BufferHandle` that the device uses, and so that `Buffer::adopt` accepts.
  BufferHandle::Kind handle_kind = BufferHandle::Kind::Generic;
  /// The memory for `HostTransferPolicy::Transfer`, through which pageable memory is also staged.
  /// If it is empty, transfer buffers are plain host memory, and are moved by `upload` and
  /// `download`.
  std::optional<TransferMemory> transfer;
  /// The memory for `HostTransferPolicy::Managed`. If it is empty, that policy is refused.
  std::optional<TransferMemory> managed;
  /// Whether the queues implement `Queue::wait`.
  bool queues_wait = false;
  /// How much unfinished work a `Queued` queue accepts before its driver may block the caller.
  /// Beyond that, the library makes the calls from its own threads.
  std::size_t nonblocking_depth = 32;
  /// A `Buffer` that asks for any of these usage flags gets an allocation to itself.
  BufferUsage exclusive_usage;
  /// The unit that the driver rounds allocations of `Device` memory up to. If it is above 1, the
  /// library asks for multiples of it and fills them with buffers, and a pager reserves its budget
  /// in advance.
  std::size_t allocation_granularity = 1;
  /// A strided copy with more rows than this is given a `StridedCopy::row_table`, if the library
  /// can make one.
  std::size_t most_rows_without_table = SIZE_MAX;
};

/// One open device, with its memory and its queues. Many threads may call it at once. It is never
/// called in a forked child.
class Backend {
 public:
  virtual ~Backend() = default;

  /// Returns what the device has, and how its calls behave.
  virtual Description describe() const = 0;

  /// Allocates a large block, which the library divides among buffers. Throws `OutOfMemory` if
  /// there is no room.
  virtual Allocation allocate(std::size_t size, MemoryLocation location) = 0;
  /// Frees a block that `allocate` returned. No command is using the block any more.
  virtual void free(const Allocation& allocation) noexcept = 0;

  /// Returns the bytes of staging memory that the back end keeps for itself. The default returns 0.
  virtual std::size_t staging_bytes() const;
  /// Frees whatever part of that staging memory is idle. The default does nothing.
  virtual void trim() noexcept;

  /// Makes a new queue, which is independent of all others.
  virtual std::unique_ptr<Queue> make_queue() = 0;

  /// Makes a queue that works on the user's native stream, for `Stream::borrow`. The default throws
  /// `Unsupported`.
  virtual std::unique_ptr<Queue> borrow_queue(void* native_handle);

  /// Checks and describes the user's own memory, for `Buffer::adopt`. The default treats it as
  /// device memory with no address.
  virtual Allocation adopt(const BufferHandle& handle);

  /// Makes host memory usable in `Queue::copy` until `unpin` is called. The result must cover
  /// exactly `bytes`. Returns nothing, as the default does, if pinning is needless or impossible.
  virtual std::optional<Allocation> pin(std::span<std::byte> bytes, bool read_only);
  /// Undoes a `pin`. The default does nothing.
  virtual void unpin(const Allocation& allocation) noexcept;

  /// Returns whether `Queue::fill` can make this fill. If not, as by default, the library stages it
  /// through the host. This is asked for every fill, so it must be quick.
  virtual bool can_fill(Region dst, std::span<const Axis> axes, std::size_t element_size) const;
  /// Returns whether `Queue::copy_strided` can make this copy. If not, as by default, the library
  /// stages it through the host. This is asked for every such transfer, so it must be quick.
  virtual bool can_copy(Region dst, Region src, const StridedCopy& copy) const;
  /// Returns whether `Queue::copy` accepts regions of the device `peer`. If not, as by default,
  /// copies between the two are staged through the host. This must be quick too.
  virtual bool reaches(const Backend& peer) const;

  /// Returns how many more bytes of `Device` memory could be allocated now. The default returns
  /// nothing, which means that the amount is unknown.
  virtual std::optional<std::size_t> free_memory() const;

  /// Describes host memory that its owner has already pinned, so that `Queue::copy` can use it.
  /// Returns nothing for any other memory, as the default does. This is asked for every transfer of
  /// the user's own memory.
  virtual std::optional<Allocation> find_pinned(std::span<std::byte> bytes, bool to_write) const;

  /// Does the setup that would otherwise wait for the first use, for `ferry::prepare`. The default
  /// does nothing.
  virtual void prepare();

  /// Blocks until the device has run all the work that any library in the process has queued so
  /// far. The default throws `Unsupported`.
  virtual void synchronize_context();

  /// Returns whether `Queue::decode` can decode these weights from `Device` memory. If not, as by
  /// default, they are decoded on the host.
  virtual bool can_decode(Region dst, const QuantizedRows& rows, const StridedCopy& copy) const;
};

/// Finds and opens the devices of one kind. Pass one to `register_driver`.
class Driver {
 public:
  virtual ~Driver() = default;

  /// Returns the number of devices. If there are none, it throws `NoDevice` with the reason and the
  /// remedy.
  virtual int device_count() = 0;

  /// Returns whether any of the devices might be real hardware, which the default assumes.
  /// Returning false saves `Device::best` from loading a driver that can find only software
  /// devices.
  virtual bool may_have_hardware() const;

  /// Opens the device with that index, or throws. After one success it is not called for that index
  /// again, because the device then stays open until the process ends.
  virtual std::unique_ptr<Backend> open(int index) = 0;
};

/// Adds a kind of device, which `Device::parse` then accepts as "name" and "name:N". Throws
/// `InvalidArgument` if the name is taken, or has characters other than a-z, 0-9, "-" and "_".
void register_driver(std::string_view name, std::unique_ptr<Driver> driver);

}  // namespace ferry::backend

#pragma GCC visibility pop
