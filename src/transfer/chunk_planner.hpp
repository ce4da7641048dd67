#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "runtime/staging_depth.hpp"
#include "transfer/file_pipeline.hpp"

namespace ferry::detail {

/// The most of a file that goes into one slot. It leaves room to align the slot, and to round both
/// ends of a direct read outwards. A larger slot would lie partly on small pages, which a disk
/// fills at a third of the speed.
inline constexpr std::size_t largest_chunk = staging_slot_size - 3 * direct_alignment;

enum class ReadMethod : std::uint8_t {
  CheckOnly,  ///< There is nothing to move.
  Buffered,   ///< All from the first byte to the last: into place if it can be, else into a slot.
  RunByRun,   ///< Into a slot, leaving out the gaps.
  Direct,     ///< Into a slot, past the page cache.
  Mapped,
};

/// What one call to a source reads.
struct Chunk {
  /// The share of one tensor.
  struct Part {
    std::size_t read;  ///< Its place among the reads.
    std::optional<FileMove> move;
    /// Instead, a tile to decode. It has the chunk to itself, which describes its codes.
    const DecodeMove* decode = nullptr;
  };

  const File* file;
  ReadMethod method;
  std::size_t round;
  Range stored;
  std::vector<Part> parts;
};

/// Cuts the reads into chunks, by round and then in the order of their files. Each read has a part
/// in at least one. Parts that are better read together share a chunk.
std::vector<Chunk> plan_chunks(std::span<const FileRead> reads, ReadMode mode);

/// How many of these chunks should be in flight at once.
std::size_t depth_for(std::span<const Chunk> chunks);

}  // namespace ferry::detail
