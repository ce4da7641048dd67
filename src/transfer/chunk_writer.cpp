#include "transfer/chunk_writer.hpp"

#include <algorithm>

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

std::vector<std::span<const FileMove>> ChunkWriter::batch(std::span<const FileMove> chunks) {
  const auto is_small = [](const FileMove& chunk) {
    // Below this size, copying a chunk costs less than a system call.
    constexpr std::size_t dearer_to_copy = 32 * KiB;
    return !chunk.host_bytes().empty() && chunk.stored_bytes() < dearer_to_copy;
  };
  std::vector<std::span<const FileMove>> batches;
  for (const FileMove& chunk : chunks) {
    const std::span last = batches.empty() ? std::span<const FileMove>() : batches.back();
    if (!last.empty() && is_small(last.back()) && is_small(chunk) &&
        last.back().stored().end == chunk.stored().begin &&
        chunk.stored().end - last.front().stored().begin <= largest_chunk) {
      batches.back() = {last.data(), last.size() + 1};
    } else {
      batches.emplace_back(&chunk, 1);
    }
  }
  return batches;
}

void ChunkWriter::write(std::span<const FileMove> batch) const {
  const FileMove& first = batch.front();
  const Range stored{first.stored().begin, batch.back().stored().end};
  const std::span in_place = first.host_bytes();
  if (batch.size() == 1 && !in_place.empty() && !sink_.prefers_alignment()) {
    return sink_.write(stored.begin, in_place);
  }

  const auto slot = Storage::allocate_staging(first.memory().device(), staging_slot_size);
  const std::size_t start =
      (stored.begin - reinterpret_cast<std::uintptr_t>(slot->host())) % direct_alignment;
  if (batch.size() == 1) {
    first.run_with(*slot, start);
  } else {
    std::byte* next = slot->host() + start;
    for (const FileMove& chunk : batch) next = std::ranges::copy(chunk.host_bytes(), next).out;
  }
  sink_.write(stored.begin, {slot->host() + start, stored.size()});
}

}  // namespace ferry::detail
