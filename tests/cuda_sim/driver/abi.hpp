#pragma once

// The simulator is compiled as the driver itself is, so cuda.h declares every version of a
// function under its own symbol. Those declarations check our definitions, and export them.
#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include <cstdint>

#include "cuda_sim/control.hpp"

namespace ferry::sim {

using Address = std::uintptr_t;

inline Address address_of(const void* pointer) { return reinterpret_cast<Address>(pointer); }

template <class Pointer = std::byte*>
Pointer pointer_to(Address address) {
  return reinterpret_cast<Pointer>(address);  // NOLINT(performance-no-int-to-ptr)
}

/// Returns a new handle. Handles increase, never repeat, and point at nothing. The caller holds the
/// driver's lock.
template <class Handle>
Handle new_handle() {
  static Address last = Address{0xdead} << 48;
  return pointer_to<Handle>(last += 16);
}

}  // namespace ferry::sim
