#pragma once

#include <span>
#include <vector>

#include "io/sink.hpp"
#include "transfer/file_move.hpp"

namespace ferry::detail {

/// Brings chunks from their tensors to a sink, one at a time.
class ChunkWriter {
 public:
  /// Cuts moves into chunks, each of which is one run of the file and fits a slot.
  static std::vector<FileMove> plan(std::span<const FileMove> moves);

  explicit ChunkWriter(const Sink& sink) noexcept : sink_(sink) {}

  void write(const FileMove& chunk) const;

 private:
  const Sink& sink_;
};

}  // namespace ferry::detail
