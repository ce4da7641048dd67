#include "transfer/chunk_reader.hpp"

#include <vector>

#include <sys/mman.h>

#include "base/pages.hpp"
#include "kernels/kernels.hpp"
#include "runtime/internal.hpp"
#include "runtime/storage.hpp"

namespace ferry::detail {
namespace {

/// `buffer` has the bytes of `stored` from `offset` on.
void deliver(std::span<const Chunk::Part> parts, Range stored, const Storage& buffer,
             std::size_t offset) {
  for (const Chunk::Part& part : parts) {
    part.move->run_with(buffer, offset + (part.move->stored().begin - stored.begin));
  }
}

}  // namespace

void ChunkReader::read(const Chunk& chunk, Parts parts) {
  const File& file = *chunk.file;
  if (chunk.method == ReadMethod::CheckOnly) {
    if (!chunk.stored.empty()) file.local()->check_unchanged(chunk.stored.end);
    file.counters().zero_copy += chunk.stored.size();
    return;
  }
  const FileMove& first = *parts.front().move;
  if (settings_.into_new_memory) populate_for_writing(first.host_bytes());
  if (chunk.method == ReadMethod::RunByRun) return read_runs(file, first);

  const Range stored = parts.size() == 1 ? first.stored() : chunk.stored;
  if (chunk.method == ReadMethod::Direct && try_direct(file, stored, parts)) return;
  if (chunk.method == ReadMethod::Mapped && try_mapped(file, stored, parts)) return;
  read_buffered(file, stored, parts);
}

void ChunkReader::read_buffered(const File& file, Range stored, Parts parts) {
  const FileMove& first = *parts.front().move;
  const bool in_place = parts.size() == 1 && !first.host_bytes().empty();
  const ReadRequest request{stored.begin, in_place
                                              ? first.host_bytes()
                                              : std::span(slot_for(first).host(), stored.size())};
  file.read({&request, 1}, settings_.stop);
  file.counters().buffered += stored.size();
  if (!in_place) deliver(parts, stored, *slot_, 0);
}

void ChunkReader::read_runs(const File& file, const FileMove& move) {
  const Storage& slot = slot_for(move);
  move.run_packed(slot, [&](std::span<const backend::Run> runs) {
    std::vector<ReadRequest> requests;
    requests.reserve(runs.size());
    for (const auto& [in_slot, in_file, size] : runs) {
      requests.push_back({as_size(in_file), {slot.host() + in_slot, size}});
    }
    file.read(requests, settings_.stop);
  });
  file.counters().buffered += move.stored_bytes();
}

bool ChunkReader::try_direct(const File& file, Range stored, Parts parts) {
  if (direct_file_ != &file || !direct_) direct_ = file.local()->open_direct();
  direct_file_ = &file;
  if (!direct_ || file.local()->refuses_direct()) return false;

  const Storage& slot = slot_for(*parts.front().move);
  const std::size_t padding = -reinterpret_cast<std::uintptr_t>(slot.host()) % direct_alignment;
  const std::optional<std::size_t> start = file.local()->read_direct(
      direct_, stored, {slot.host() + padding, staging_slot_size - padding});
  if (!start) return false;
  file.counters().direct += stored.size();
  if (const std::span in_place = parts.front().move->host_bytes();
      parts.size() == 1 && !in_place.empty()) {
    // What is worth reading past the page cache is worth writing past the processor's.
    kernels::copy_part(in_place.data(), slot.host() + padding + *start, in_place.size(),
                       usable_memory());
  } else {
    deliver(parts, stored, slot, padding + *start);
  }
  return true;
}

bool ChunkReader::try_mapped(const File& file, Range stored, Parts parts) {
  const LocalSource& source = *file.local();
  source.check_unchanged(stored.end);  // Touching what has been cut off would end the process.
  const std::shared_ptr<const std::byte> bytes = source.map(stored, PROT_READ);
  if (!bytes) return false;
  deliver(parts, stored, *Internal::storage(BufferView::wrap(bytes.get(), stored.size())), 0);
  source.check_unchanged(stored.end);
  file.counters().mapped += stored.size();
  return true;
}

/// Always a whole one, so that the pool can reuse it for a chunk of any size.
const Storage& ChunkReader::slot_for(const FileMove& move) {
  OpenDevice& device = move.memory().device();
  if (slot_device_ != &device) {
    slot_ = Storage::allocate_staging(device, staging_slot_size);
    slot_device_ = &device;
  }
  return *slot_;
}

}  // namespace ferry::detail
