#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include <ferry/backend.hpp>
#include <ferry/buffer_descriptor.hpp>

#include "memory/pool.hpp"
#include "memory/transfer_charge.hpp"
#include "runtime/address_map.hpp"

namespace ferry::detail {

class LeaseGuard;
class OpenDevice;

/// The memory behind every buffer, view and array. Work in flight shares ownership with the
/// handles, so the memory goes back to its pool only after its last use. Offsets and ranges count
/// from the storage's first byte.
class Storage {
 public:
  /// The usage of memory that has no descriptor.
  static constexpr BufferUsage any_usage = BufferUsage::StorageReadWrite | BufferUsage::CopySrc |
                                           BufferUsage::CopyDst | BufferUsage::MapRead |
                                           BufferUsage::MapWrite;
  /// The usage flags that allow a copy, the host or a kernel to write.
  static constexpr BufferUsage writing_usage =
      BufferUsage::Write | BufferUsage::CopyDst | BufferUsage::MapWrite | BufferUsage::Storage;

  /// Allocates uninitialised memory from the device's pool for the descriptor's location.
  static std::shared_ptr<Storage> allocate(OpenDevice& device, const BufferDescriptor& descriptor,
                                           Pool::Policy policy = Pool::Policy::Quick);
  static std::shared_ptr<Storage> allocate(OpenDevice& device, std::size_t size);

  /// Takes ownership of a block from one of the device's pools.
  static std::shared_ptr<Storage> from_block(OpenDevice& device, const BufferDescriptor& descriptor,
                                             Pool::Block block);

  /// Allocates a host transfer buffer, which counts in the statistics of its kind.
  static std::shared_ptr<Storage> allocate_transfer(OpenDevice& device,
                                                    const backend::TransferMemory& memory,
                                                    std::size_t size);

  /// Allocates host-visible memory for staging a transfer of `device`. This is the device's
  /// transfer memory if any can be had, and otherwise pageable memory.
  static std::shared_ptr<Storage> allocate_staging(OpenDevice& device, std::size_t size);

  /// Wraps memory that was allocated elsewhere, and keeps `owner` alive.
  static std::shared_ptr<Storage> adopt(OpenDevice& device, const BufferDescriptor& descriptor,
                                        backend::Allocation allocation,
                                        std::shared_ptr<const void> owner,
                                        std::optional<std::uint64_t> id);

  /// Returns a second storage over the memory of `lender`, which came from a pool. The result does
  /// not keep the memory alive, and `guard` decides how long it may be used.
  static std::shared_ptr<Storage> lend(const Storage& lender,
                                       std::shared_ptr<const LeaseGuard> guard);

  /// Returns a storage with no memory. It stands for bytes elsewhere, such as a file's, so that
  /// work on those bytes is ordered.
  static std::shared_ptr<Storage> stand_in(std::size_t size);

  /// Makes a storage with no memory yet. Use the functions above instead.
  Storage(OpenDevice& device, const BufferDescriptor& descriptor, std::uint64_t id);

  [[nodiscard]] OpenDevice& device() const noexcept { return device_; }
  [[nodiscard]] std::uint64_t id() const noexcept { return id_; }
  [[nodiscard]] std::size_t size() const noexcept { return descriptor_.size; }
  [[nodiscard]] const BufferDescriptor& descriptor() const noexcept { return descriptor_; }
  [[nodiscard]] MemoryLocation location() const noexcept { return allocation_->location; }
  /// Returns null unless this is a transfer buffer.
  [[nodiscard]] const TransferCharge* charge() const noexcept {
    return charge_ ? &*charge_ : nullptr;
  }

  /// Returns null unless this storage came from `lend`.
  [[nodiscard]] const LeaseGuard* lease_guard() const noexcept { return lease_guard_.get(); }
  /// Throws `InvalidState` if the storage was lent and its lease no longer allows this use.
  void check_lease() const;

  /// Whether touching the memory may wait for a disk.
  [[nodiscard]] bool is_file_backed() const noexcept { return file_backed_; }
  /// Call only before the storage is shared.
  void mark_file_backed() noexcept { file_backed_ = true; }

  /// Returns the descriptor's usage, without `writing_usage` if the storage is frozen.
  [[nodiscard]] BufferUsage usage() const noexcept;
  /// Sets the final usage. Every storage starts with `any_usage`, so that it can be initialised.
  /// Call only before the storage is shared.
  void restrict_usage(BufferUsage usage) noexcept { descriptor_.usage = usage; }
  [[nodiscard]] bool frozen() const noexcept { return frozen_.load(std::memory_order_relaxed); }
  void freeze() noexcept { frozen_.store(true, std::memory_order_relaxed); }
  /// Undoes `freeze`, and sets the dtype and shape. The caller must be the only owner.
  void thaw(DType dtype, const Shape& shape);

  [[nodiscard]] bool host_visible() const noexcept {
    return allocation_->host != nullptr || (size() == 0 && location() != MemoryLocation::Device);
  }
  /// Whether the bytes are certain to be in the host's memory, whichever device owns them.
  [[nodiscard]] bool host_resident() const noexcept {
    return location() != MemoryLocation::Device && location() != MemoryLocation::Unified;
  }
  /// The first byte's address on the host and on the device. Each is null if there is no such
  /// address.
  [[nodiscard]] std::byte* host() const noexcept { return shifted(allocation_->host); }
  [[nodiscard]] std::byte* address() const noexcept { return shifted(allocation_->address); }
  [[nodiscard]] backend::Region region(std::size_t offset) const noexcept;
  [[nodiscard]] BufferHandle handle() const;

  /// Adds the storage to the address map. Call this before giving an address or handle to the user,
  /// who may wrap or adopt it. Throws as `check_lease` does.
  void expose() const;

  /// Addresses can be compared between storages that are in the same space.
  [[nodiscard]] AddressSpace space() const noexcept { return space_; }
  [[nodiscard]] Range addresses(Range range) const noexcept {
    return {base_ + range.begin, base_ + range.end};
  }
  /// Returns the addresses of `bytes` that lie in `window`.
  [[nodiscard]] ByteSet addresses(const ByteSet& bytes, Range window) const noexcept {
    return bytes.shifted(base_).clipped(window);
  }

  /// Calls `visit(tracker, addresses)` for each tracker's share of `range`.
  template <class Visit>
  void for_each_tracker(Range range, Visit visit) const {
    if (range.empty()) return;
    const Range wanted = addresses(range);
    const auto* part = std::ranges::upper_bound(trackers_, wanted.begin, {},
                                                [](const auto& t) { return t.addresses.end; });
    for (; part != trackers_.end() && part->addresses.begin < wanted.end; ++part) {
      visit(*part->tracker, wanted & part->addresses);
    }
  }

  /// Returns the error of work that failed to write some of `bytes`, or null.
  [[nodiscard]] Failure failure_in(const ByteSet& bytes) const noexcept;
  /// Returns every range that failed work has left unwritten.
  [[nodiscard]] std::vector<Tracker::Mark> marks() const;

 private:
  static std::shared_ptr<Storage> from_pool(OpenDevice& device, Pool& pool,
                                            const BufferDescriptor& descriptor,
                                            std::size_t capacity,
                                            Pool::Policy policy = Pool::Policy::Quick);

  /// Sets `space_` and `base_` from the allocation.
  void locate() noexcept;
  std::byte* shifted(void* base) const noexcept {
    return base ? static_cast<std::byte*>(base) + offset_ : nullptr;
  }

  OpenDevice& device_;
  const std::uint64_t id_;
  BufferDescriptor descriptor_;
  std::atomic<bool> frozen_ = false;
  bool file_backed_ = false;

  // The memory is either `block_`, which is part of a pool's allocation, or all of `foreign_`.
  Pool::Block block_;
  backend::Allocation foreign_;
  std::shared_ptr<const void> owner_;
  const backend::Allocation* allocation_ = &foreign_;
  std::size_t offset_ = 0;
  std::optional<TransferCharge> charge_;
  std::shared_ptr<const LeaseGuard> lease_guard_;

  // These members are destroyed first, so that the addresses leave the address map before the
  // memory can be reused.
  AddressSpace space_ = host_space;
  std::uint64_t base_ = 0;
  Trackers trackers_;
};

}  // namespace ferry::detail
