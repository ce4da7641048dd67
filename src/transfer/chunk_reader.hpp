#pragma once

#include <memory>
#include <span>

#include "transfer/chunk_planner.hpp"

namespace ferry::detail {

/// Reads chunks from their files into their tensors, one at a time. A reader keeps its slots and
/// its file descriptor from one chunk to the next.
class ChunkReader {
 public:
  explicit ChunkReader(const ReadSettings& settings) noexcept : settings_(settings) {}

  /// Reads these parts of the chunk, and blocks until they are in place.
  void read(const Chunk& chunk, std::span<const Chunk::Part> parts);
  /// Reads a tile's parts, unless `kept` holds them already, and blocks until the decoded weights
  /// are in place.
  void decode(const Chunk& chunk, const DecodeMove& move, KeptTiles kept);

 private:
  using Parts = std::span<const Chunk::Part>;

  /// Staging memory that is reused until it is needed for another device.
  class Slot {
   public:
    const Storage& for_device(OpenDevice& device);

   private:
    std::shared_ptr<Storage> storage_;
    const OpenDevice* device_ = nullptr;
  };

  void read_parts(const Chunk& chunk, Parts parts);
  void fetch(const Chunk& chunk, const encodings::Tile& tile, const Storage& buffer,
             std::size_t offset);
  void read_buffered(const File& file, Range stored, Parts parts);
  void read_runs(const File& file, const FileMove& move);
  /// These two return false if the system refuses that way of reading.
  bool try_direct(const File& file, Range stored, Parts parts);
  static bool try_mapped(const File& file, Range stored, Parts parts);

  const Storage& slot_for(const FileMove& move) { return slot_.for_device(move.memory().device()); }
  /// Returns device memory for one tile, or null if the device has none to spare.
  const Storage* scratch_on(OpenDevice& device);

  const ReadSettings& settings_;
  Slot slot_;
  Slot tile_slot_;
  std::shared_ptr<Storage> scratch_;  // The device memory from which a kernel decodes a tile.
  Descriptor direct_;
  const File* direct_file_ = nullptr;
};

}  // namespace ferry::detail
