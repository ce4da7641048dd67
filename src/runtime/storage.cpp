#include "runtime/storage.hpp"

#include <ferry/buffer.hpp>

#include "base/checked.hpp"
#include "runtime/lease_guard.hpp"
#include "runtime/open_device.hpp"
#include "runtime/registry.hpp"

namespace ferry {

std::uint64_t generate_buffer_id() noexcept {
  static constinit std::atomic<std::uint64_t> last = 0;
  return last.fetch_add(1, std::memory_order_relaxed) + 1;
}

namespace detail {

Storage::Storage(OpenDevice& device, const BufferDescriptor& descriptor, std::uint64_t id)
    : device_(device), id_(id), descriptor_(descriptor.size, any_usage) {
  // The descriptor is copied field by field, to leave out its initial data.
  descriptor_.location = descriptor.location;
  descriptor_.zero_init = descriptor.zero_init;
  descriptor_.dtype = descriptor.dtype;
  descriptor_.shape = descriptor.shape;
  descriptor_.alignment = descriptor.alignment;
}

std::shared_ptr<Storage> Storage::from_pool(OpenDevice& device, Pool& pool,
                                            const BufferDescriptor& descriptor,
                                            std::size_t capacity, Pool::Policy policy) {
  throw_if(device.loss());
  if (capacity == 0) {
    auto storage = std::make_shared<Storage>(device, descriptor, generate_buffer_id());
    storage->foreign_.location = device.nearest(descriptor.location);
    return storage;
  }
  const auto allocate_block = [&] {
    return pool.allocate(capacity, descriptor.alignment.value_or(1), policy);
  };
  return from_block(device, descriptor, device.guard(allocate_block));
}

std::shared_ptr<Storage> Storage::from_block(OpenDevice& device, const BufferDescriptor& descriptor,
                                             Pool::Block block) {
  auto storage = std::make_shared<Storage>(device, descriptor, generate_buffer_id());
  storage->block_ = std::move(block);
  storage->allocation_ = &storage->block_.allocation();
  storage->offset_ = storage->block_.offset();
  storage->locate();
  storage->trackers_.push_back(
      make_tracker(storage->space_, storage->addresses({0, descriptor.size})));
  return storage;
}

std::shared_ptr<Storage> Storage::allocate(OpenDevice& device, const BufferDescriptor& descriptor,
                                           Pool::Policy policy) {
  return from_pool(device, device.pool(descriptor.location), descriptor, descriptor.size, policy);
}

std::shared_ptr<Storage> Storage::allocate(OpenDevice& device, std::size_t size) {
  return allocate(device, {size, any_usage});
}

std::shared_ptr<Storage> Storage::allocate_transfer(OpenDevice& device,
                                                    const backend::TransferMemory& memory,
                                                    std::size_t size) {
  BufferDescriptor descriptor(size, any_usage);
  descriptor.location = memory.location;
  descriptor.alignment = std::min(memory.granularity, device.description().allocation_alignment);
  const std::size_t capacity = round_up(size, memory.granularity);
  auto storage = from_pool(device, device.pool(memory.location), descriptor, capacity);
  storage->charge_.emplace(memory.kind, capacity);
  return storage;
}

std::shared_ptr<Storage> Storage::allocate_staging(OpenDevice& device, std::size_t size) {
  BufferDescriptor descriptor(size, any_usage);
  if (Pool* direct = device.direct_staging()) {
    descriptor.location = device.description().transfer->location;
    try {
      return from_pool(device, *direct, descriptor, size);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::OutOfMemory) throw;
      device.note_staging_fallback();
    }
  }
  return from_pool(host_device(), device.pageable_staging(), descriptor, size);
}

std::shared_ptr<Storage> Storage::adopt(OpenDevice& device, const BufferDescriptor& descriptor,
                                        backend::Allocation allocation,
                                        std::shared_ptr<const void> owner,
                                        std::optional<std::uint64_t> id) {
  auto storage = std::make_shared<Storage>(device, descriptor, id ? *id : generate_buffer_id());
  storage->foreign_ = std::move(allocation);
  storage->owner_ = std::move(owner);
  storage->locate();
  checked_add("the end of the memory", storage->base_, descriptor.size);
  if (descriptor.size > 0) {
    storage->trackers_ = trackers_for(storage->space_, storage->addresses({0, descriptor.size}));
  }
  return storage;
}

std::shared_ptr<Storage> Storage::lend(const Storage& lender,
                                       std::shared_ptr<const LeaseGuard> guard) {
  auto storage =
      std::make_shared<Storage>(lender.device_, lender.descriptor_, generate_buffer_id());
  storage->foreign_ = *lender.allocation_;
  storage->offset_ = lender.offset_;
  storage->locate();
  storage->trackers_ = lender.trackers_;
  storage->lease_guard_ = std::move(guard);
  return storage;
}

std::shared_ptr<Storage> Storage::stand_in(std::size_t size) {
  auto storage = std::make_shared<Storage>(host_device(), BufferDescriptor(size, any_usage), 0);
  storage->foreign_.location = MemoryLocation::Host;
  storage->space_ = reinterpret_cast<std::uintptr_t>(storage.get());
  storage->trackers_.push_back(make_tracker(storage->space_, {0, size}));
  return storage;
}

void Storage::check_lease() const {
  if (lease_guard_) lease_guard_->check();
}

void Storage::locate() noexcept {
  if (host()) {
    base_ = reinterpret_cast<std::uintptr_t>(host());
  } else if (address()) {
    space_ = reinterpret_cast<std::uintptr_t>(&device_);
    base_ = reinterpret_cast<std::uintptr_t>(address());
  } else {
    space_ = allocation_->handle.id();
    base_ = allocation_->handle.offset() + offset_;
  }
}

BufferUsage Storage::usage() const noexcept {
  return frozen() ? descriptor_.usage.difference(writing_usage) : descriptor_.usage;
}

void Storage::thaw(DType dtype, const Shape& shape) {
  descriptor_.dtype = dtype;
  descriptor_.shape = shape;
  frozen_.store(false, std::memory_order_relaxed);
}

backend::Region Storage::region(std::size_t offset) const noexcept {
  return {&device_.backend(), allocation_, offset_ + offset};
}

BufferHandle Storage::handle() const {
  expose();
  return allocation_->handle.subrange(offset_, size());
}

void Storage::expose() const {
  check_lease();
  // Adopted memory is in the address map already.
  if (lease_guard_ ? size() > 0 : allocation_ != &foreign_) publish(trackers_[0].tracker);
}

Failure Storage::failure_in(const ByteSet& bytes) const noexcept {
  Failure first;
  const auto search = [&](Range range) {
    for_each_tracker(range, [&](Tracker& tracker, Range addresses) {
      if (!first) first = tracker.failure_in(addresses);
    });
  };
  search(bytes.bounds());
  if (!first || !bytes.has_gaps()) return first;
  const Failure in_bounds = std::exchange(first, nullptr);
  return attempt([&] { bytes.for_each_run(search); }) ? in_bounds : first;
}

std::vector<Tracker::Mark> Storage::marks() const {
  std::vector<Tracker::Mark> found;
  for_each_tracker({0, size()}, [&](Tracker& tracker, Range addresses) {
    tracker.find_marks(addresses, found);
  });
  for (auto& [range, failure] : found) range = {range.begin - base_, range.end - base_};
  return found;
}

}  // namespace detail
}  // namespace ferry
