#include "transfer/chunk_planner.hpp"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "base/pages.hpp"
#include "io/cache_probe.hpp"
#include "runtime/storage.hpp"

namespace ferry::detail {
namespace {

/// Smaller tensors are better served by the page cache's read-ahead.
constexpr std::size_t smallest_direct_read = 512 * KiB;

std::size_t chunk_size_for(const File& file) noexcept {
  return std::min(file.hints().request_size, largest_chunk);
}

/// Whether the gaps in a move are wide enough to justify a separate request for each run.
bool has_wide_gaps(const File& file, const FileMove& move) {
  const std::size_t runs = move.is_plain() ? 1 : move.stored_runs();
  if (runs == 1) return false;
  const std::size_t run = move.stored_bytes() / runs;
  const std::size_t pitch = move.stored().size() / runs;
  // A system call costs about as much as copying a few hundred bytes.
  if (file.local()) return run >= 256 || pitch >= file.hints().largest_gap;
  return pitch > run + std::max(file.hints().largest_gap, file.hints().alignment);
}

/// Whether `next`, which starts no earlier, should be read together with `chunk`.
bool should_join(const Chunk& chunk, const Chunk& next) {
  const bool can_join = chunk.file == next.file && chunk.round == next.round &&
                        chunk.method == next.method && !chunk.parts.front().decode &&
                        !next.parts.front().decode &&
                        (next.method == ReadMethod::Buffered || next.method == ReadMethod::Direct);
  if (!can_join || next.stored.end - chunk.stored.begin > chunk_size_for(*chunk.file) ||
      chunk.stored.size() > chunk_size_for(*chunk.file) ||
      &chunk.parts.front().move->memory().device() != &next.parts.front().move->memory().device()) {
    return false;
  }
  // A local file answers quickly, so joining pays only if it avoids reading bytes twice.
  if (next.stored.begin < chunk.stored.end) return true;
  return !chunk.file->local() &&
         next.stored.begin - chunk.stored.end <= chunk.file->hints().largest_gap;
}

class ChunkPlanner {
 public:
  explicit ChunkPlanner(ReadMode mode) noexcept : mode_(mode) {}

  void add(std::size_t index, const FileRead& read) {
    const File& file = *read.file;
    file_order_.try_emplace(&file, file_order_.size());
    if (!read.decodes.empty()) return add_tiles(index, read);
    if (!read.move) {
      return chunks_.push_back({&file, ReadMethod::CheckOnly, read.round, read.mapped, {{index}}});
    }
    const ReadMethod method = method_for(file, *read.move);
    const bool is_large = read.move->stored().size() >= smallest_direct_read;
    const auto add_chunk = [&](FileMove part) {
      const Range stored = part.stored();
      chunks_.push_back({&file,
                         is_large ? direct_if_better(file, stored, method) : method,
                         read.round,
                         stored,
                         {{index, std::move(part)}}});
    };
    if (read.move->is_plain()) return cut_plain(file, *read.move, method, add_chunk);
    const std::size_t most = std::max(chunk_size_for(file), widest_element);
    const auto fits = [&](const FileMove& part) {
      return part.widest_bytes() <= most &&
             (method == ReadMethod::RunByRun || part.stored().size() <= most);
    };
    read.move->for_each_chunk(fits, add_chunk);
  }

  std::vector<Chunk> finish() && {
    const auto position = [this](const Chunk& chunk) {
      return std::tuple(chunk.round, file_order_.at(chunk.file), chunk.stored.begin,
                        chunk.parts.front().read);
    };
    if (!std::ranges::is_sorted(chunks_, {}, position)) std::ranges::sort(chunks_, {}, position);
    std::vector<Chunk> joined;
    joined.reserve(chunks_.size());
    for (Chunk& next : chunks_) {
      if (joined.empty() || !should_join(joined.back(), next)) {
        joined.push_back(std::move(next));
        continue;
      }
      Chunk& last = joined.back();
      last.stored.end = std::max(last.stored.end, next.stored.end);
      last.parts.push_back(std::move(next.parts.front()));
    }
    return joined;
  }

 private:
  static constexpr std::size_t widest_element = 16;

  void add_tiles(std::size_t index, const FileRead& read) {
    const File& file = *read.file;
    const bool is_large = kept_bytes(read.decodes) >= smallest_direct_read && !read.kept.is_filled;
    for (const DecodeMove& decode : read.decodes) {
      const encodings::Tile tile = decode.tile();
      const FileMove codes = DecodeMove::fetch(tile, tile.encoding().codes(), nullptr, 0);
      const ReadMethod method = method_for(file, codes);
      chunks_.push_back({&file,
                         is_large ? direct_if_better(file, codes.stored(), method) : method,
                         read.round,
                         codes.stored(),
                         {{index, std::nullopt, &decode}}});
    }
  }

  ReadMethod direct_if_better(const File& file, Range stored, ReadMethod method) {
    const bool may = mode_ != ReadMode::Buffered && method == ReadMethod::Buffered && file.local();
    return may && probe_of(file).gains_from_direct(stored) ? ReadMethod::Direct : method;
  }

  [[nodiscard]] ReadMethod method_for(const File& file, const FileMove& move) const {
    if (file.local() && mode_ == ReadMode::Direct) return ReadMethod::Direct;
    if (file.local() && mode_ == ReadMode::Mapped) return ReadMethod::Mapped;
    return has_wide_gaps(file, move) ? ReadMethod::RunByRun : ReadMethod::Buffered;
  }

  /// Cuts a plain move into chunks. If the destination is host memory, cuts fall between its huge
  /// pages, so that two threads never fault the same page in. Mapped chunks are then twice as
  /// large, because each mapping has a fixed cost and needs no slot.
  static void cut_plain(const File& file, const FileMove& whole, ReadMethod method,
                        FunctionRef<void(FileMove)> visit) {
    std::size_t skew = 0;
    std::size_t step = chunk_size_for(file);
    if (const std::span in_place = whole.host_bytes(); !in_place.empty() && file.local()) {
      skew = reinterpret_cast<std::uintptr_t>(in_place.data());
      step = method == ReadMethod::Mapped ? 2 * huge_page_size : huge_page_size;
    } else if (!in_place.empty()) {
      step = file.hints().request_size;
    }
    for (std::size_t at = 0, end = whole.stored_bytes(); at < end;) {
      const std::size_t size = std::min(end - at, step - (skew + at) % step);
      visit(whole.part(at, size));
      at += size;
    }
  }

  CacheProbe& probe_of(const File& file) {
    if (std::exchange(probed_, &file) != &file) probe_.emplace(*file.local());
    return *probe_;
  }

  ReadMode mode_;
  std::vector<Chunk> chunks_;
  std::map<const File*, std::size_t> file_order_;
  const File* probed_ = nullptr;
  std::optional<CacheProbe> probe_;
};

}  // namespace

std::vector<Chunk> plan_chunks(std::span<const FileRead> reads, ReadMode mode) {
  ChunkPlanner planner(mode);
  for (std::size_t i = 0; i < reads.size(); ++i) planner.add(i, reads[i]);
  return std::move(planner).finish();
}

std::size_t depth_for(std::span<const Chunk> chunks) {
  std::size_t direct_bytes = 0;
  std::size_t other_bytes = 0;
  for (const Chunk& chunk : chunks) {
    if (!chunk.file->local()) return std::min(chunk.file->hints().depth, most_reads_in_flight);
    if (chunk.method == ReadMethod::CheckOnly) continue;
    (chunk.method == ReadMethod::Direct ? direct_bytes : other_bytes) += chunk.stored.size();
  }
  if (direct_bytes + other_bytes == 0) return 1;
  return direct_bytes > other_bytes ? direct_io_depth(direct_bytes) : file_thread_count();
}

}  // namespace ferry::detail
