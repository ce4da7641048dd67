#pragma once

#include <memory>
#include <span>

#include "transfer/chunk_planner.hpp"

namespace ferry::detail {

/// Brings chunks from their files to their tensors, one at a time. It keeps its slot and its
/// descriptor from one to the next.
class ChunkReader {
 public:
  explicit ChunkReader(const ReadSettings& settings) noexcept : settings_(settings) {}

  /// Reads these parts of the chunk, and blocks until they are in place.
  void read(const Chunk& chunk, std::span<const Chunk::Part> parts);

 private:
  using Parts = std::span<const Chunk::Part>;

  void read_buffered(const File& file, Range stored, Parts parts);
  void read_runs(const File& file, const FileMove& move);
  /// These two return false if the system refuses.
  bool try_direct(const File& file, Range stored, Parts parts);
  static bool try_mapped(const File& file, Range stored, Parts parts);

  const Storage& slot_for(const FileMove& move);

  const ReadSettings& settings_;
  std::shared_ptr<Storage> slot_;
  const OpenDevice* slot_device_ = nullptr;
  Descriptor direct_;
  const File* direct_file_ = nullptr;
};

}  // namespace ferry::detail
