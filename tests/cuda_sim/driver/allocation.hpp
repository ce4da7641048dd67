#pragma once

#include <map>
#include <memory>
#include <optional>

#include "cuda_sim/driver/context.hpp"
#include "cuda_sim/driver/pages.hpp"

namespace ferry::sim {

struct Operation;

/// One operation's use of a range. Its key in `Accesses` is where the range begins.
struct Access {
  Operation* operation;
  Address end;
  bool writes;
  // The checksum of host bytes that must not change while the operation is pending.
  std::optional<std::uint64_t> checksum;
};

using Accesses = std::multimap<Address, Access>;

enum class MemoryKind : std::uint8_t { Device, Managed, Pinned, Registered };

struct Allocation {
  MemoryKind kind = MemoryKind::Device;
  Context* context = nullptr;
  std::size_t size = 0;
  Address base = 0;
  Address device_base = 0;  // Differs from `base` only for registered memory.
  std::uint64_t id = 0;
  bool portable = true;
  bool mapped = true;
  bool read_only = false;
  bool freed = false;

  std::optional<Reservation> reservation;  // Holds `device_base`.
  std::optional<SparseBytes> device_bytes;

  Accesses accesses;
  std::size_t longest_access = 0;  // Bounds how far back a search of `accesses` starts.
};

/// A checked range, at its host address if it has one. Pageable memory has no allocation.
struct Span {
  std::shared_ptr<Allocation> allocation;
  Address address = 0;
  std::size_t size = 0;

  Address end() const { return address + size; }
  Span part(std::size_t offset, std::size_t length) const {
    return {allocation, address + offset, length};
  }

  bool pageable() const { return !allocation; }
  bool is(MemoryKind kind) const { return allocation && allocation->kind == kind; }
  bool on_device() const { return is(MemoryKind::Device); }
  bool on_host() const { return !on_device() && !is(MemoryKind::Managed); }
  bool freed() const { return allocation && allocation->freed; }
};

}  // namespace ferry::sim
