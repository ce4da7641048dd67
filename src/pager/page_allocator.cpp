#include "pager/page_allocator.hpp"

#include <algorithm>

#include "base/checked.hpp"
#include "runtime/open_device.hpp"
#include "runtime/storage.hpp"

namespace ferry::detail {
namespace {

/// The share by which an arena exceeds its budget, so that fragmentation seldom forces an eviction.
constexpr double arena_slack = 1.0 / 32;

}  // namespace

PageAllocator::PageAllocator(OpenDevice& device, MemoryLocation location, std::size_t budget,
                             std::size_t largest_step)
    : device_(device), location_(location), budget_(budget), largest_step_(largest_step) {
  if (device.description().allocation_granularity > 1) arena_.emplace(device.pool(location));
}

void PageAllocator::add_page(std::size_t size) noexcept {
  page_bytes_ += size;
  aligned_page_bytes_ += aligned(size);
}

void PageAllocator::remove_page(std::size_t size) noexcept {
  page_bytes_ -= size;
  aligned_page_bytes_ -= aligned(size);
}

std::shared_ptr<Storage> PageAllocator::try_allocate(std::size_t size) {
  // If all the pages fit in the budget, none should be evicted, so the arena grows instead.
  return allocate(size, !overflows() && !is_growing());
}

std::shared_ptr<Storage> PageAllocator::allocate(std::size_t size) { return allocate(size, true); }

std::shared_ptr<Storage> PageAllocator::allocate(std::size_t size, bool must_succeed) {
  const auto descriptor = BufferDescriptor(size, Storage::any_usage).with_location(location_);
  if (!arena_ || size == 0) return Storage::allocate(device_, descriptor, Pool::Policy::Frugal);

  throw_if(device_.loss());
  std::optional<Pool::Block> block = arena_->reuse(size);
  if (!block) block = grow(size, must_succeed);
  return block ? Storage::from_block(device_, descriptor, std::move(*block)) : nullptr;
}

std::optional<Pool::Block> PageAllocator::grow(std::size_t size, bool must_succeed) {
  const std::size_t lacking = lacking_bytes();
  if (!must_succeed && (was_refused_ || lacking < size)) return std::nullopt;
  try {
    const std::size_t step = std::min(lacking, largest_step_);
    Pool::Block block = device_.guard([&] { return arena_->grow(size, step); });
    was_refused_ = false;
    return block;
  } catch (const Error& error) {
    if (must_succeed || error.code() != ErrorCode::OutOfMemory) throw;
    was_refused_ = true;
    return std::nullopt;
  }
}

bool PageAllocator::grow_ahead(std::unique_lock<DeferringMutex>& held, std::size_t used) noexcept {
  if (!arena_ || was_refused_ || is_growing()) return false;
  const std::size_t before = arena_->capacity();
  const std::size_t step = std::min(lacking_bytes(), largest_step_);
  if (step == 0 || before - std::min(before, used) >= largest_step_ / 2) return false;
  coming_bytes_ = step;
  held.unlock();
  attempt([&] { device_.guard([&] { arena_->grow(1, step); }); });
  held.lock();
  coming_bytes_ = 0;
  was_refused_ = arena_->capacity() < before + step;
  return true;
}

std::size_t PageAllocator::lacking_bytes() const {
  return full_size() - std::min(full_size(), arena_->capacity() + coming_bytes_);
}

std::size_t PageAllocator::full_size() const noexcept {
  const double resident = static_cast<double>(budget_) / static_cast<double>(page_bytes_);
  const double share = resident * (1 + arena_slack);
  if (page_bytes_ == 0 || share >= 1) return aligned_page_bytes_;
  return static_cast<std::size_t>(share * static_cast<double>(aligned_page_bytes_));
}

std::size_t PageAllocator::aligned(std::size_t size) const noexcept {
  const std::size_t alignment = device_.description().info.alignment;
  return size + -size % alignment;
}

}  // namespace ferry::detail
