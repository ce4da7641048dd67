#include "transfer/chunk_reader.hpp"

#include <vector>

#include <sys/mman.h>

#include "base/pages.hpp"
#include "kernels/kernels.hpp"
#include "runtime/internal.hpp"
#include "runtime/storage.hpp"

namespace ferry::detail {
namespace {

/// Moves the parts to their tensors from `buffer`, which holds the bytes of `stored` from `offset`
/// on.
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
  // Populating holds the lock on the address space, for which other threads' mappings would wait.
  if (settings_.into_new_memory && chunk.method != ReadMethod::Mapped) {
    populate_for_writing(parts.front().move->host_bytes());
  }
  read_parts(chunk, parts);
}

void ChunkReader::decode(const Chunk& chunk, const DecodeMove& move, KeptTiles kept) {
  OpenDevice& device = move.memory().device();
  const Storage& buffer = kept.storage ? *kept.storage : tile_slot_.for_device(device);
  const std::size_t offset = kept.storage ? kept.offset + move.kept_offset() : 0;
  if (!kept.is_filled) fetch(chunk, move.tile(), buffer, offset);

  if (const Storage* scratch = move.device_can_decode() ? scratch_on(device) : nullptr) {
    return move.run_on_device(buffer, offset, *scratch);
  }
  move.run_on_host(buffer, offset, move.decodes_in_place() ? nullptr : &slot_.for_device(device));
}

/// Reads a tile's parts into `buffer`. Each part is an ordinary read, so it may be strided, lie in
/// another file, or use any read method.
void ChunkReader::fetch(const Chunk& chunk, const encodings::Tile& tile, const Storage& buffer,
                        std::size_t offset) {
  ReadMode codes_mode = ReadMode::Buffered;
  if (chunk.method == ReadMethod::Direct) codes_mode = ReadMode::Direct;
  if (chunk.method == ReadMethod::Mapped) codes_mode = ReadMode::Mapped;
  for (const encodings::Part& part : tile.encoding().parts) {
    const FileRead read{part.file, {}, DecodeMove::fetch(tile, part, &buffer, offset)};
    const ReadMode mode = part.role == encodings::Role::Codes ? codes_mode : ReadMode::Buffered;
    for (const Chunk& piece : plan_chunks({&read, 1}, mode)) read_parts(piece, piece.parts);
  }
}

void ChunkReader::read_parts(const Chunk& chunk, Parts parts) {
  const File& file = *chunk.file;
  const FileMove& first = *parts.front().move;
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
  if (!in_place) deliver(parts, stored, slot_for(first), 0);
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
    // A load that bypasses the page cache is large, so its writes bypass the processor's cache.
    kernels::copy_part(in_place.data(), slot.host() + padding + *start, in_place.size(),
                       usable_memory());
  } else {
    deliver(parts, stored, slot, padding + *start);
  }
  return true;
}

bool ChunkReader::try_mapped(const File& file, Range stored, Parts parts) {
  const LocalSource& source = *file.local();
  source.check_unchanged(stored.end);  // Touching a truncated part would kill the process.
  const std::shared_ptr<const std::byte> bytes = source.map(stored, PROT_READ);
  if (!bytes) return false;
  deliver(parts, stored, *Internal::storage(BufferView::wrap(bytes.get(), stored.size())), 0);
  source.check_unchanged(stored.end);
  file.counters().mapped += stored.size();
  return true;
}

/// The slot always has the full size, so that the pool can reuse it for a chunk of any size.
const Storage& ChunkReader::Slot::for_device(OpenDevice& device) {
  if (device_ != &device) {
    storage_.reset();
    device_ = nullptr;
    storage_ = Storage::allocate_staging(device, staging_slot_size);
    device_ = &device;
  }
  return *storage_;
}

const Storage* ChunkReader::scratch_on(OpenDevice& device) {
  if (scratch_ && &scratch_->device() == &device) return scratch_.get();
  scratch_.reset();
  const Failure failure = attempt([&] { scratch_ = Storage::allocate(device, staging_slot_size); });
  if (failure && failure->code() != ErrorCode::OutOfMemory) throw_if(failure);
  return scratch_.get();
}

}  // namespace ferry::detail
