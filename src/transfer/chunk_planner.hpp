#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "runtime/staging_depth.hpp"
#include "transfer/file_pipeline.hpp"

namespace ferry::detail {

/// The most bytes of a file that go into one slot. This leaves room to align the slot, and to round
/// both ends of a direct read outwards. A larger slot would lie partly on small pages, which a disk
/// fills at a third of the speed.
inline constexpr std::size_t largest_chunk = staging_slot_size - 3 * direct_alignment;

enum class ReadMethod : std::uint8_t {
  CheckOnly,  ///< There is nothing to move.
  Buffered,   ///< Reads the whole range, into the destination if possible, else into a slot.
  RunByRun,   ///< Reads into a slot, and leaves out the gaps.
  Direct,     ///< Reads into a slot, and bypasses the page cache.
  Mapped,     ///< Maps the range, and copies from the mapping.
};

/// The bytes that one call to a source reads.
struct Chunk {
  /// The part of a chunk that belongs to one tensor.
  struct Part {
    std::size_t read;  ///< The index of the tensor's `FileRead`.
    std::optional<FileMove> move;
    /// A tile to decode, set instead of `move`. A tile has a chunk to itself, and the chunk's range
    /// is that of the tile's codes.
    const DecodeMove* decode = nullptr;
  };

  const File* file;
  ReadMethod method;
  std::size_t round;
  Range stored;
  std::vector<Part> parts;
};

/// Cuts the reads into chunks, ordered by round and then by file and offset. Each read has a part
/// in at least one chunk. Parts that are faster to read together share a chunk.
std::vector<Chunk> plan_chunks(std::span<const FileRead> reads, ReadMode mode);

/// Returns how many of these chunks should be in flight at once.
std::size_t depth_for(std::span<const Chunk> chunks);

}  // namespace ferry::detail
