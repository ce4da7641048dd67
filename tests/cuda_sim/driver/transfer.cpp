#include "cuda_sim/driver/transfer.hpp"

#include <array>
#include <cstring>
#include <utility>

namespace ferry::sim {
namespace {

constexpr std::size_t bytes_per_nanosecond = 16;
constexpr std::size_t most_parts = 4;
using Chunk = std::array<std::byte, 16384>;

void store(const Span& to, const std::byte* bytes) {
  if (to.on_device()) {
    to.allocation->device_bytes->write(to.address - to.allocation->base, to.size, bytes);
  } else {
    Hazards::note_write(to);
    std::memmove(pointer_to(to.address), bytes, to.size);
  }
}

void move_bytes(const Span& to, const Span& from) {
  // Freeing memory that is in use was reported when it happened.
  if (to.freed() || from.freed()) return;
  if (!from.on_device()) {
    store(to, pointer_to(from.address));
    return;
  }
  const SparseBytes& source = *from.allocation->device_bytes;
  const std::size_t start = from.address - from.allocation->base;
  if (!to.on_device()) {
    Hazards::note_write(to);
    source.read(start, to.size, pointer_to(to.address));
    return;
  }
  Chunk chunk;
  for (std::size_t offset = 0; offset < to.size;) {
    // Whole pages of the destination, so that zeros stay sparse.
    const std::size_t phase = (to.address - to.allocation->base + offset) % chunk.size();
    const std::size_t size = std::min(chunk.size() - phase, to.size - offset);
    source.read(start + offset, size, chunk.data());
    store(to.part(offset, size), chunk.data());
    offset += size;
  }
}

/// Moves pieces a part at a time, so that other streams and the host can see them half done.
struct Copy {
  Operation::Progress operator()(Operation& /*operation*/) {
    std::size_t moved = 0;
    while (moved < part_size && !pieces.empty()) {
      const Piece& piece = pieces.back();
      const std::size_t size = std::min(part_size - moved, piece.to.size - offset);
      move_bytes(piece.to.part(offset, size), piece.from.part(offset, size));
      moved += size;
      offset += size;
      if (offset < piece.to.size) break;
      pieces.pop_back();
      offset = 0;
    }
    return {moved / bytes_per_nanosecond, pieces.empty()};
  }

  std::vector<Piece> pieces;
  std::size_t part_size = 0;
  std::size_t offset = 0;  // Into the last piece.
  std::vector<std::shared_ptr<std::vector<std::byte>>> staging;
};

void stage_pageable_sources(Copy& copy) {
  for (Piece& piece : copy.pieces) {
    if (!piece.from.pageable() || piece.to.on_host()) continue;
    const std::byte* source = pointer_to(piece.from.address);
    copy.staging.push_back(
        std::make_shared<std::vector<std::byte>>(source, source + piece.to.size));
    piece.from.address = address_of(copy.staging.back()->data());
  }
}

void check_writable(const Span& span) {
  if (span.pageable() || !span.allocation->read_only) return;
  reject(Rule::Bounds, CUDA_ERROR_INVALID_VALUE,
         text("the memory at ", hex(span.address), " is registered as read-only"));
}

/// What decides how far a copy blocks its caller.
struct Route {
  explicit Route(const std::vector<Piece>& pieces) {
    for (const auto& [to, from] : pieces) {
      bytes += to.size;
      from_pageable |= from.pageable();
      to_pageable |= to.pageable();
      within_host |= to.on_host() && from.on_host();
      within_devices &= to.on_device() && from.on_device();
    }
  }

  std::size_t bytes = 0;
  bool from_pageable = false;
  bool to_pageable = false;
  bool within_host = false;
  bool within_devices = true;
};

}  // namespace

CUresult submit_copy(Call& call, Stream& stream, std::vector<Piece> pieces, CopyForm form) {
  std::erase_if(pieces, [](const Piece& piece) { return piece.to.size == 0; });
  if (pieces.empty()) return CUDA_SUCCESS;
  for (const Piece& piece : pieces) check_writable(piece.to);

  const Route route(pieces);
  Counters& counters = call.driver.counters;
  ++counters.copy_submissions;
  counters.bytes_copied += route.bytes;
  if (route.from_pageable || route.to_pageable) ++counters.pageable_copies;

  Copy copy{pieces, route.bytes / (1 + call.scheduler.random.below(most_parts)) + 1};
  call.scheduler.random.shuffle(copy.pieces);
  if (route.from_pageable) {
    const Frontier earlier = call.scheduler.frontier(stream);
    call.wait(earlier, *stream.context);
    if (form == CopyForm::Plain) call.scheduler.observe(earlier);
    stage_pageable_sources(copy);
  }

  const auto operation = call.enqueue(stream, {Operation::Kind::Copy, {}, std::move(copy)});
  for (const Piece& piece : pieces) call.scheduler.hazards.declare(*operation, piece.from, false);
  for (const Piece& piece : pieces) call.scheduler.hazards.declare(*operation, piece.to, true);

  // Even a plain copy may return early, if it has staged its source or stays within devices.
  const bool promises_completion =
      route.within_host ||
      (form == CopyForm::Plain && !route.from_pageable && !route.within_devices);
  if (promises_completion) return call.synchronize(stream);
  if (route.to_pageable) call.wait(operation->frontier, *stream.context);
  return CUDA_SUCCESS;
}

void submit_fill(Call& call, Stream& stream, const Span& span, std::uint32_t value,
                 std::size_t width) {
  check_writable(span);
  const auto fill = [span, value, width](Operation& /*operation*/) {
    Chunk chunk;
    const std::size_t used = std::min(chunk.size(), span.size);
    for (std::size_t at = 0; at < used; at += width) std::memcpy(&chunk[at], &value, width);
    for (std::size_t offset = 0; offset < span.size && !span.freed();) {
      const std::size_t phase = (span.address - span.allocation->base + offset) % chunk.size();
      const std::size_t size = std::min(chunk.size() - phase / width * width, span.size - offset);
      store(span.part(offset, size), chunk.data());
      offset += size;
    }
    return Operation::Progress{span.size / bytes_per_nanosecond};
  };
  call.scheduler.hazards.declare(*call.enqueue(stream, {Operation::Kind::Fill, {}, fill}), span,
                                 true);
}

}  // namespace ferry::sim
