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
#include <ferry/quantised_rows.hpp>
#include <ferry/strided_copy.hpp>

#pragma GCC visibility push(default)

/// The interface that every device implements, the built-in ones included. A back end moves bytes
/// and says when it is done. Order, lifetime, pooling, staging, checks and the spread of failure
/// are the library's job, so every call has valid arguments and is never empty.
///
/// A back end reports failure by throwing `Error`. `DeviceLost` ends all further use of the device.
namespace ferry::backend {

class Backend;

/// Memory as the back end knows it.
struct Allocation {
  BufferHandle handle;
  MemoryLocation location = MemoryLocation::Device;
  std::byte* host = nullptr;  ///< Where the host sees it, if it does.
  void* address = nullptr;    ///< Where the device's kernels see it, if it has addresses.
  BufferUsage forbidden;      ///< What adopted memory was not made for.
};

/// A position in an allocation.
struct Region {
  const Backend* owner = nullptr;  ///< Not the queue's own only where `Backend::reaches` allows.
  const Allocation* allocation = nullptr;
  std::size_t offset = 0;  ///< From the start of the handle's bytes.

  /// The position `bytes` further on, or back.
  [[nodiscard]] Region operator+(std::int64_t bytes) const noexcept {
    return {owner, allocation, offset + static_cast<std::size_t>(bytes)};
  }
};

/// One of many copies between the same two regions.
struct Run {
  std::int64_t dst_offset;
  std::int64_t src_offset;
  std::size_t size;
};

/// A point in a queue. It may outlive the queue, and be used from several threads at once.
class Marker {
 public:
  virtual ~Marker() = default;

  /// Blocks until no earlier command is running, even if one failed. Then throws if any command
  /// since the previous marker failed.
  virtual void wait() = 0;

  /// The time since an earlier marker of the same queue. Both are timed and have been waited for.
  /// Needed unless `DeviceInfo::clock` is `Host`.
  virtual std::chrono::duration<double> since(const Marker& start) const;
};

/// Runs commands in order. It is used by one thread at a time, and stays usable after a failure.
/// A queue that is held up must not hold up another. Offsets and sizes may be odd.
class Queue {
 public:
  virtual ~Queue() = default;

  /// Copies from and to any host memory, which stays valid until the next marker is reached. These
  /// two may block and may touch the host's bytes at once.
  virtual void upload(Region dst, const std::byte* src, std::size_t size) = 0;
  virtual void download(std::byte* dst, Region src, std::size_t size) = 0;

  /// Copies between allocations in any locations, or within one. The ranges do not overlap.
  virtual void copy(Region dst, Region src, std::size_t size) = 0;

  /// Places a marker after the commands so far. If it throws, none of them is still running. A
  /// device whose calls block returns null, as the default does.
  virtual std::unique_ptr<Marker> mark(bool timed);

  /// Copies that do not depend on each other. The defaults make them one by one.
  virtual void copy_runs(Region dst, Region src, std::span<const Run> runs);
  virtual void upload_runs(Region dst, const std::byte* src, std::span<const Run> runs);
  virtual void download_runs(std::byte* dst, Region src, std::span<const Run> runs);

  /// Writes `element` at each position of `axes`, whose source strides are zero. Needed where
  /// `Backend::can_fill` says so.
  virtual void fill(Region dst, std::span<const Axis> axes, std::span<const std::byte> element);

  /// The regions are each side's first element. Needed where `Backend::can_copy` says so.
  virtual void copy_strided(Region dst, Region src, const StridedCopy& copy);

  /// Holds later commands until a marker of another of the device's queues is reached or has
  /// failed. Needed if `Description::queues_wait` is set.
  virtual void wait(const Marker& marker);

  /// What `Stream::launch` hands to the user. The default is null.
  virtual void* native_handle();

  /// Calls `launch` with whatever the user's own calls need in place. The default just calls it.
  virtual void launch(const std::function<void(void* native_handle)>& launch);

  /// As `copy_strided` from f32, with the weights of `rows`, which lie at `src`, standing for the
  /// source. Its first element is `origin` bytes into them. Needed where `Backend::can_decode` says
  /// so.
  virtual void decode(Region dst, Region src, const QuantisedRows& rows, std::size_t origin,
                      const StridedCopy& copy);
};

/// How a queue's calls behave, which decides the thread that makes them.
enum class Execution : std::uint8_t {
  Blocking,  ///< Each returns when its work is done, however long that takes.
  Queued,    ///< Each returns at once, and markers tell when the work is done.
  Host,      ///< Each does its work on the host's cores, and never waits for anything.
};

/// Host-visible memory that the device copies from and to directly.
struct TransferMemory {
  HostTransferStorageKind kind;
  MemoryLocation location;
  std::size_t granularity;  ///< Capacities are multiples of this.
};

struct Description {
  DeviceInfo info;
  Execution execution = Execution::Blocking;
  /// The locations that `allocate` serves. The first stands in for those that are missing.
  std::vector<MemoryLocation> locations = {MemoryLocation::Device};
  /// What `allocate` aligns to, and is asked for multiples of. At least `info.alignment`.
  std::size_t allocation_alignment = 64;
  BufferHandle::Kind handle_kind = BufferHandle::Kind::Generic;
  /// For each `HostTransferPolicy`. With `transfer`, pageable memory is staged through it; without,
  /// transfer buffers are plain host memory, and move by `upload` and `download`.
  std::optional<TransferMemory> transfer;
  std::optional<TransferMemory> managed;
  bool queues_wait = false;
  /// How much unfinished work a `Queued` queue takes before its driver may block the caller. Beyond
  /// that, the library's own threads make the calls.
  std::size_t nonblocking_depth = 32;
  /// A `Buffer` that asks for any of these gets an allocation to itself.
  BufferUsage exclusive_usage;
  /// What the driver rounds an allocation of `Device` memory up to. If it is above 1, the library
  /// asks for multiples of it and fills them with buffers, and a pager sets its budget aside.
  std::size_t allocation_granularity = 1;
  /// A copy with more rows than this comes with `StridedCopy::row_table`, if it can.
  std::size_t most_rows_without_table = SIZE_MAX;
};

/// One open device. It is called from many threads at once, and never in a forked child.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual Description describe() const = 0;

  /// A large block, which the library divides among buffers. Throws `OutOfMemory`.
  virtual Allocation allocate(std::size_t size, MemoryLocation location) = 0;
  /// No command is using it any more.
  virtual void free(const Allocation& allocation) noexcept = 0;

  /// The staging memory that the back end keeps for itself, and a call to give back what is idle.
  virtual std::size_t staging_bytes() const;
  virtual void trim() noexcept;

  virtual std::unique_ptr<Queue> make_queue() = 0;

  /// A queue over the user's native stream. The default throws `Unsupported`.
  virtual std::unique_ptr<Queue> borrow_queue(void* native_handle);

  /// Checks and describes the user's own memory. The default takes it as opaque device memory.
  virtual Allocation adopt(const BufferHandle& handle);

  /// Makes host memory usable in `Queue::copy` until `unpin`. The result covers exactly `bytes`.
  /// Empty, as by default, if there is no need or no way.
  virtual std::optional<Allocation> pin(std::span<std::byte> bytes, bool read_only);
  virtual void unpin(const Allocation& allocation) noexcept;

  /// What the queues can do beyond the required calls; by default, nothing. The library stages the
  /// rest through the host. These are asked for every transfer, so they are quick.
  virtual bool can_fill(Region dst, std::span<const Axis> axes, std::size_t element_size) const;
  virtual bool can_copy(Region dst, Region src, const StridedCopy& copy) const;
  /// Whether `Queue::copy` takes another device's regions.
  virtual bool reaches(const Backend& peer) const;

  /// How much more `Device` memory could be allocated now. Empty, as by default, if it is unknown.
  virtual std::optional<std::size_t> free_memory() const;

  /// Describes host memory that its owner has pinned already, for use in `Queue::copy`. Empty, as
  /// by default, for any other. It is asked for every transfer of the user's memory.
  virtual std::optional<Allocation> find_pinned(std::span<std::byte> bytes, bool to_write) const;

  /// Does now what it would otherwise leave until the first use. The default does nothing.
  virtual void prepare();

  /// Blocks until all that anyone in the process has queued on the device so far has run. The
  /// default throws `Unsupported`.
  virtual void synchronize_context();

  /// Whether `Queue::decode` can do this from `Device` memory. By default it cannot, and the
  /// weights are decoded on the host.
  virtual bool can_decode(Region dst, const QuantisedRows& rows, const StridedCopy& copy) const;
};

/// Finds and opens the devices of one kind.
class Driver {
 public:
  virtual ~Driver() = default;

  /// Where there is none, throws `NoDevice` with the reason and the remedy.
  virtual int device_count() = 0;

  /// False spares `Device::best` from loading a driver that can find only software devices.
  virtual bool may_have_hardware() const;

  /// Called until it has succeeded once for an index. The device then stays open for good.
  virtual std::unique_ptr<Backend> open(int index) = 0;
};

/// Adds a kind of device, which `Device::parse` then knows as "name" and "name:N". Throws
/// `InvalidArgument` if the name is taken, or is not made of a-z, 0-9, "-" and "_".
void register_driver(std::string_view name, std::unique_ptr<Driver> driver);

}  // namespace ferry::backend

#pragma GCC visibility pop
