#pragma once

#include <memory>

#include <nanobind/nanobind.h>

#include <ferry/memory.hpp>

namespace ferry::python {

/// An allocator that calls `allocate(nbytes)` for a tensor on `device`, and keeps the tensor until
/// its memory comes back. `free_bytes` is a function or None.
[[nodiscard]] std::shared_ptr<DeviceAllocator> make_allocator(const Device& device,
                                                              nanobind::object allocate,
                                                              nanobind::object free_bytes);

}  // namespace ferry::python
