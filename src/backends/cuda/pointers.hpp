#pragma once

#include <cstddef>

#include <ferry/backend.hpp>

#include "backends/cuda/context.hpp"

/// Memory that someone else made known to the driver. All of this is called within a scope.
namespace ferry::cuda {

/// Whether all of `bytes` lies in one pinned range.
bool is_pinned(const Context& context, std::span<const std::byte> bytes);

/// Describes pinned host memory, with its address on the device if it has one.
backend::Allocation describe_pinned(const Context& context, std::span<std::byte> bytes,
                                    MemoryLocation location = MemoryLocation::HostCached);

/// Throws unless the handle lies within one allocation that the device can use.
backend::Allocation describe_foreign(const Context& context, const BufferHandle& handle);

/// Empty unless all of the bytes are pinned for this device, and writable by it if need be.
std::optional<backend::Allocation> describe_if_pinned(const Context& context,
                                                      std::span<std::byte> bytes, bool to_write);

}  // namespace ferry::cuda
