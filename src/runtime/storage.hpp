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

/// The memory behind every buffer, view and array. Work in flight shares it with the handles, so it
/// goes back to its pool only after its last use. Offsets and ranges count from its first byte.
class Storage {
 public:
  /// The usage of memory that has no descriptor.
  static constexpr BufferUsage any_usage = BufferUsage::StorageReadWrite | BufferUsage::CopySrc |
                                           BufferUsage::CopyDst | BufferUsage::MapRead |
                                           BufferUsage::MapWrite;
  /// The flags by which a copy, the host or a kernel can write.
  static constexpr BufferUsage writing_usage =
      BufferUsage::Write | BufferUsage::CopyDst | BufferUsage::MapWrite | BufferUsage::Storage;

  /// Memory from the device's pool for the descriptor's location. It is not initialised.
  static std::shared_ptr<Storage> allocate(OpenDevice& device, const BufferDescriptor& descriptor,
                                           Pool::Policy policy = Pool::Policy::Quick);
  static std::shared_ptr<Storage> allocate(OpenDevice& device, std::size_t size);

  /// A block that has been taken from one of the device's pools.
  static std::shared_ptr<Storage> from_block(OpenDevice& device, const BufferDescriptor& descriptor,
                                             Pool::Block block);

  /// A host transfer buffer, which counts in the statistics of its kind.
  static std::shared_ptr<Storage> allocate_transfer(OpenDevice& device,
                                                    const backend::TransferMemory& memory,
                                                    std::size_t size);

  /// Host-visible memory for staging a transfer of `device`: its transfer memory if it can have
  /// some, else pageable memory.
  static std::shared_ptr<Storage> allocate_staging(OpenDevice& device, std::size_t size);

  /// Memory made elsewhere.
  static std::shared_ptr<Storage> adopt(OpenDevice& device, const BufferDescriptor& descriptor,
                                        backend::Allocation allocation,
                                        std::shared_ptr<const void> owner,
                                        std::optional<std::uint64_t> id);

  /// The same memory as pooled storage, which it does not keep alive.
  static std::shared_ptr<Storage> lend(const Storage& lender,
                                       std::shared_ptr<const LeaseGuard> guard);

  /// Has no memory. It stands for bytes elsewhere, such as a file's, so that work on them is
  /// ordered.
  static std::shared_ptr<Storage> stand_in(std::size_t size);

  /// For the functions above.
  Storage(OpenDevice& device, const BufferDescriptor& descriptor, std::uint64_t id);

  [[nodiscard]] OpenDevice& device() const noexcept { return device_; }
  [[nodiscard]] std::uint64_t id() const noexcept { return id_; }
  [[nodiscard]] std::size_t size() const noexcept { return descriptor_.size; }
  [[nodiscard]] const BufferDescriptor& descriptor() const noexcept { return descriptor_; }
  [[nodiscard]] MemoryLocation location() const noexcept { return allocation_->location; }
  /// Null unless it is a transfer buffer.
  [[nodiscard]] const TransferCharge* charge() const noexcept {
    return charge_ ? &*charge_ : nullptr;
  }

  /// Null unless it is lent.
  [[nodiscard]] const LeaseGuard* lease_guard() const noexcept { return lease_guard_.get(); }
  /// Throws `InvalidState` if it was lent, and may no longer be used.
  void check_not_recalled() const;

  /// Whether touching it may wait for a disk.
  [[nodiscard]] bool is_file_backed() const noexcept { return file_backed_; }
  /// The caller is its only owner.
  void mark_file_backed() noexcept { file_backed_ = true; }

  /// The descriptor's usage, less the flags that write while it is frozen.
  [[nodiscard]] BufferUsage usage() const noexcept;
  /// Every storage starts with `any_usage`, so that it can be initialised. The caller is its only
  /// owner.
  void restrict_usage(BufferUsage usage) noexcept { descriptor_.usage = usage; }
  [[nodiscard]] bool frozen() const noexcept { return frozen_.load(std::memory_order_relaxed); }
  void freeze() noexcept { frozen_.store(true, std::memory_order_relaxed); }
  /// Makes it plain writable memory of that type. The caller is its only owner.
  void thaw(DType dtype, const Shape& shape);

  [[nodiscard]] bool host_visible() const noexcept {
    return allocation_->host != nullptr || (size() == 0 && location() != MemoryLocation::Device);
  }
  /// Whether the bytes are in the host's memory for certain, whichever device owns them.
  [[nodiscard]] bool host_resident() const noexcept {
    return location() != MemoryLocation::Device && location() != MemoryLocation::Unified;
  }
  /// Where the host and the device see the first byte. Null where they cannot.
  [[nodiscard]] std::byte* host() const noexcept { return shifted(allocation_->host); }
  [[nodiscard]] std::byte* address() const noexcept { return shifted(allocation_->address); }
  [[nodiscard]] backend::Region region(std::size_t offset) const noexcept;
  [[nodiscard]] BufferHandle handle() const;

  /// Called before an address or handle is given to the user, who may wrap or adopt it.
  void expose() const;

  /// `range` as addresses, which can be compared with those of other storage in the same space.
  [[nodiscard]] AddressSpace space() const noexcept { return space_; }
  [[nodiscard]] Range addresses(Range range) const noexcept {
    return {base_ + range.begin, base_ + range.end};
  }
  /// The addresses of `bytes` that lie in `window`.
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

  /// Why some of the bytes cannot be trusted, if they cannot.
  [[nodiscard]] Failure failure_in(const ByteSet& bytes) const noexcept;
  /// All the bytes that cannot be.
  [[nodiscard]] std::vector<Tracker::Mark> marks() const;

 private:
  static std::shared_ptr<Storage> from_pool(OpenDevice& device, Pool& pool,
                                            const BufferDescriptor& descriptor,
                                            std::size_t capacity,
                                            Pool::Policy policy = Pool::Policy::Quick);

  void locate() noexcept;
  std::byte* shifted(void* base) const noexcept {
    return base ? static_cast<std::byte*>(base) + offset_ : nullptr;
  }

  OpenDevice& device_;
  const std::uint64_t id_;
  BufferDescriptor descriptor_;
  std::atomic<bool> frozen_ = false;
  bool file_backed_ = false;

  // The memory is a block of a pool's allocation, or all of a foreign one.
  Pool::Block block_;
  backend::Allocation foreign_;
  std::shared_ptr<const void> owner_;
  const backend::Allocation* allocation_ = &foreign_;
  std::size_t offset_ = 0;
  std::optional<TransferCharge> charge_;
  std::shared_ptr<const LeaseGuard> lease_guard_;

  // Destroyed first, so that the addresses are off the map before they can be used again.
  AddressSpace space_ = host_space;
  std::uint64_t base_ = 0;
  Trackers trackers_;
};

}  // namespace ferry::detail
