#include "cuda_sim/driver/memory.hpp"

#include <algorithm>
#include <utility>

#include "cuda_sim/driver/violations.hpp"

namespace ferry::sim {
namespace {

// Device and managed memory get the alignment that the driver promises, and no more.
constexpr std::size_t promised_alignment = 256;
constexpr std::size_t most_quarantined = 512;
constexpr std::size_t most_quarantined_bytes = std::size_t{32} << 30;

[[noreturn]] void reject_range(Address address, std::size_t size, std::string_view problem) {
  reject(Rule::Bounds, CUDA_ERROR_INVALID_VALUE,
         text("the range of ", size, " bytes at ", hex(address), " ", problem));
}

/// Returns the device memory that an allocation uses up. Small allocations share pages, and the
/// others take whole pages.
std::size_t charged_size(std::size_t size) {
  constexpr std::size_t device_page = std::size_t{2} << 20;
  if (size <= device_page / 2 || size > SIZE_MAX - device_page) return size;
  return (size + device_page - 1) / device_page * device_page;
}

std::size_t charged_size(const Allocation& allocation) {
  return allocation.kind == MemoryKind::Device ? charged_size(allocation.size) : allocation.size;
}

std::size_t remaining(std::size_t limit, std::size_t used) { return limit - std::min(limit, used); }

}  // namespace

Allocation& Memory::allocate(MemoryKind kind, Context& context, std::size_t size) {
  require(size > 0, "a size above 0");
  if (kind == MemoryKind::Pinned) check_pinning_limit(size);
  if (kind == MemoryKind::Device && charged_size(size) > free_bytes(context)) {
    refuse(CUDA_ERROR_OUT_OF_MEMORY);
  }
  Allocation& allocation = add(kind, context, size, 0);
  ++counters_.allocations;
  return allocation;
}

Allocation& Memory::register_host(Context& context, Address address, std::size_t size) {
  const Address in_page = page_size() - 1;
  if (overlaps_known(address & ~in_page, (address + size + in_page) & ~in_page)) {
    refuse(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
  }
  check_pinning_limit(size);
  return add(MemoryKind::Registered, context, size, address);
}

Allocation& Memory::add(MemoryKind kind, Context& context, std::size_t size, Address host_base) {
  const bool registered = kind == MemoryKind::Registered;
  const bool pinned = registered || kind == MemoryKind::Pinned;
  const std::size_t offset = pinned ? host_base % page_size() : promised_alignment;

  auto allocation = std::make_shared<Allocation>();
  const Reservation& pages = allocation->reservation.emplace(std::max(size, size + offset));
  if (kind == MemoryKind::Device) {
    allocation->device_bytes.emplace(size);
    context.used_bytes += charged_size(size);
  } else if (!registered) {
    pages.open_poisoned();
  }
  allocation->kind = kind;
  allocation->context = &context;
  allocation->size = size;
  allocation->device_base = pages.base() + offset;
  allocation->base = registered ? host_base : allocation->device_base;
  allocation->id = ++last_id_;

  level(kind) += charged_size(*allocation);
  by_address_[allocation->base] = allocation;
  by_address_[allocation->device_base] = allocation;
  return *allocation;
}

void Memory::release(const std::shared_ptr<Allocation>& allocation) {
  by_address_.erase(allocation->base);
  by_address_.erase(allocation->device_base);
  level(allocation->kind) -= charged_size(*allocation);
  if (allocation->kind == MemoryKind::Device) {
    allocation->context->used_bytes -= charged_size(*allocation);
  }
  allocation->freed = true;
  allocation->device_bytes.reset();

  allocation->reservation->close();
  quarantined_bytes_ += quarantine_.emplace_back(std::move(*allocation->reservation)).size();
  while (quarantine_.size() > most_quarantined || quarantined_bytes_ > most_quarantined_bytes) {
    quarantined_bytes_ -= quarantine_.front().size();
    quarantine_.pop_front();
  }
}

std::size_t Memory::free_bytes(const Context& context) const {
  return remaining(behaviour_.device_memory, context.used_bytes);
}

std::vector<std::shared_ptr<Allocation>> Memory::allocations() const {
  std::vector<std::shared_ptr<Allocation>> all;
  for (const auto& [address, allocation] : by_address_) {
    if (address == allocation->base) all.push_back(allocation);
  }
  return all;
}

Span Memory::find(Address address) const {
  if (const auto after = by_address_.upper_bound(address); after != by_address_.begin()) {
    const auto& [base, allocation] = *std::prev(after);
    if (address - base < allocation->size)
      return {allocation, allocation->base + address - base, 1};
  }
  return {nullptr, address, 1};
}

Span Memory::locate(Address address, std::size_t size, Side side, const Context& user) const {
  Span span = find(address).part(0, size);
  if (span.pageable()) {
    if (side == Side::Device) reject_range(address, size, "is not in a live allocation");
    check_pageable(address, size);
    return span;
  }

  const Allocation& allocation = *span.allocation;
  const std::size_t offset = span.address - allocation.base;
  if (size > allocation.size - offset) {
    reject_range(address, size,
                 text("runs past the ", allocation.size, " bytes allocated or pinned"));
  }
  if (side == Side::Host && (span.on_device() || address != span.address)) {
    reject_range(address, size, "is a device range, given as a host one");
  }
  if (side == Side::Device && address != allocation.device_base + offset) {
    reject_range(address, size, "is registered, and has another address on the device");
  }
  if (!allocation.portable && allocation.context != &user) span.allocation.reset();
  return span;
}

Span Memory::locate_on(const Context& user, Address address, std::size_t size) const {
  Span span = locate(address, size, Side::Device, user);
  if (span.pageable() || !span.allocation->mapped) {
    reject_range(address, size, "is not mapped for this device");
  }
  const Context* owner = span.allocation->context;
  if (span.on_device() && owner != &user && !user.peers.contains(owner)) {
    reject_range(address, size, text("is on device ", owner->ordinal, ", with no peer access"));
  }
  return span;
}

std::uint64_t& Memory::level(MemoryKind kind) {
  if (kind == MemoryKind::Device) return counters_.device_bytes;
  return kind == MemoryKind::Managed ? counters_.managed_bytes : counters_.pinned_bytes;
}

void Memory::check_pinning_limit(std::size_t size) const {
  if (size > remaining(behaviour_.pinned_memory, counters_.pinned_bytes)) {
    refuse(CUDA_ERROR_OUT_OF_MEMORY);
  }
}

void Memory::check_pageable(Address address, std::size_t size) const {
  if (address == 0 || address + size < address) reject_range(address, size, "cannot exist");
  if (overlaps_known(address, address + size)) reject_range(address, size, "is only partly pinned");
  const auto hits = [&](const Reservation& pages) { return pages.overlaps(address, size); };
  const auto hits_gap = [&](const auto& entry) { return hits(*entry.second->reservation); };
  if (std::ranges::any_of(quarantine_, hits) || std::ranges::any_of(by_address_, hits_gap)) {
    reject_range(address, size, "is freed, or lies beside an allocation");
  }
}

bool Memory::overlaps_known(Address begin, Address end) const {
  const auto after = by_address_.lower_bound(end);
  if (after == by_address_.begin()) return false;
  const auto& [base, allocation] = *std::prev(after);
  return base + allocation->size > begin;
}

}  // namespace ferry::sim
