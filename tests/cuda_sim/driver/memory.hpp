#pragma once

#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "cuda_sim/driver/allocation.hpp"

namespace ferry::sim {

/// The multiple to which `cuMemAllocPitch` rounds.
inline constexpr std::size_t pitch_alignment = 512;

/// Which addresses an argument may hold.
enum class Side : std::uint8_t { Host, Device, Either };

/// Every allocation and registration, by address.
class Memory {
 public:
  Memory(const Behaviour& behaviour, Counters& counters)
      : behaviour_(behaviour), counters_(counters) {}

  Allocation& allocate(MemoryKind kind, Context& context, std::size_t size);
  Allocation& register_host(Context& context, Address address, std::size_t size);
  void release(const std::shared_ptr<Allocation>& allocation);

  std::size_t free_bytes(const Context& context) const;
  std::vector<std::shared_ptr<Allocation>> allocations() const;

  /// Finds the byte at a host or device address. An unknown address counts as pageable memory.
  Span find(Address address) const;

  /// Checks a range that a copy on a stream of `user` names.
  Span locate(Address address, std::size_t size, Side side, const Context& user) const;

  /// Checks a range that `user`'s own device is to touch, as a fill or a kernel does.
  Span locate_on(const Context& user, Address address, std::size_t size) const;

 private:
  Allocation& add(MemoryKind kind, Context& context, std::size_t size, Address host_base);
  std::uint64_t& level(MemoryKind kind);
  void check_pinning_limit(std::size_t size) const;
  void check_pageable(Address address, std::size_t size) const;
  bool overlaps_known(Address begin, Address end) const;

  const Behaviour& behaviour_;
  Counters& counters_;
  // Each allocation is listed under its host base and its device base.
  std::map<Address, std::shared_ptr<Allocation>> by_address_;
  std::deque<Reservation> quarantine_;  // Freed addresses, kept from reuse for a while.
  std::size_t quarantined_bytes_ = 0;
  std::uint64_t last_id_ = 0;
};

}  // namespace ferry::sim
