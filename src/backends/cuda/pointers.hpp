#pragma once

#include <cstddef>

#include <ferry/backend.hpp>

#include "backends/cuda/context.hpp"

/// Queries about memory that other code has allocated or pinned through the driver. The caller
/// holds a `Context::Scope`.
namespace ferry::cuda {

/// Whether all of `bytes` lies in one pinned range.
bool is_pinned(const Context& context, std::span<const std::byte> bytes);

/// Whether pinned bytes were registered so that the device may only read them.
bool is_pinned_read_only(const Context& context, std::span<const std::byte> bytes);

/// Describes pinned host memory, with its address on the device if it has one.
backend::Allocation describe_pinned(const Context& context, std::span<std::byte> bytes,
                                    MemoryLocation location = MemoryLocation::HostCached);

/// Describes memory that is being adopted. Throws unless the handle lies within one allocation that
/// the device can use.
backend::Allocation describe_foreign(const Context& context, const BufferHandle& handle);

/// Describes the bytes if all of them are pinned for this device and, with `to_write`, the device
/// may write them. Otherwise returns nothing.
std::optional<backend::Allocation> describe_if_pinned(const Context& context,
                                                      std::span<std::byte> bytes, bool to_write);

}  // namespace ferry::cuda
