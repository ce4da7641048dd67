#pragma once

#include <cstddef>
#include <cstdint>

#include <ferry/backend.hpp>

#include "backends/metal/api.hpp"

namespace ferry::metal {

/// A byte of an `MTLBuffer`.
struct Position {
  Id buffer;
  std::size_t offset;

  [[nodiscard]] Position operator+(std::size_t bytes) const noexcept {
    return {buffer, offset + bytes};
  }
};

Position position_of(backend::Region region);

/// Allocates a buffer that is private for `MemoryLocation::Device`, and otherwise shared with the
/// host. Throws `OutOfMemory`.
///
/// Metal's hazard tracking is turned off. It works on whole buffers, so it would make a stream wait
/// for any other stream that uses the same slab of a pool.
Ref new_buffer(Id device, std::size_t size, MemoryLocation location);

/// Returns the buffer's contents, or null if it is not shared with the host.
std::byte* host_bytes(Id buffer) noexcept;

}  // namespace ferry::metal
