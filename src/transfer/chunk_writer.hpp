#pragma once

#include <span>
#include <vector>

#include "io/sink.hpp"
#include "transfer/file_move.hpp"

namespace ferry::detail {

/// Writes chunks of tensors to a sink, one batch at a time.
class ChunkWriter {
 public:
  /// Cuts moves into chunks, each of which is one run of the file and fits a slot.
  static std::vector<FileMove> plan(std::span<const FileMove> moves);

  /// Groups small chunks that follow each other in the file, so that they share one write.
  static std::vector<std::span<const FileMove>> batch(std::span<const FileMove> chunks);

  explicit ChunkWriter(const Sink& sink) noexcept : sink_(sink) {}

  void write(std::span<const FileMove> batch) const;

 private:
  const Sink& sink_;
};

}  // namespace ferry::detail
