#include "transfer/chunk_writer.hpp"

#include "runtime/storage.hpp"
#include "transfer/chunk_planner.hpp"

namespace ferry::detail {

std::vector<FileMove> ChunkWriter::plan(std::span<const FileMove> moves) {
  std::vector<FileMove> chunks;
  for (const FileMove& move : moves) {
    move.for_each_chunk([](const FileMove& chunk) { return chunk.widest_bytes() <= largest_chunk; },
                        [&](FileMove chunk) { chunks.push_back(std::move(chunk)); });
  }
  return chunks;
}

void ChunkWriter::write(const FileMove& chunk) const {
  const Range stored = chunk.stored();
  const std::span in_place = chunk.host_bytes();
  if (!in_place.empty() && !sink_.prefers_alignment()) return sink_.write(stored.begin, in_place);

  const auto slot = Storage::allocate_staging(chunk.memory().device(), staging_slot_size);
  const std::size_t start =
      (stored.begin - reinterpret_cast<std::uintptr_t>(slot->host())) % direct_alignment;
  chunk.run_with(*slot, start);
  sink_.write(stored.begin, {slot->host() + start, stored.size()});
}

}  // namespace ferry::detail
