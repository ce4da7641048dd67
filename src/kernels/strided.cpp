#include "kernels/strided.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <optional>

#include "base/checked.hpp"
#include "kernels/block_copier.hpp"
#include "kernels/float_mode.hpp"
#include "kernels/kernels.hpp"
#include "kernels/plan.hpp"
#include "kernels/read_ahead.hpp"
#include "kernels/strategy.hpp"
#include "kernels/streamed_transpose.hpp"

namespace ferry::kernels {
namespace {

using backend::Row;
using detail::as_signed;
using detail::as_size;

/// Chooses the method for one strided copy, and runs it.
class StridedCopier {
 public:
  StridedCopier(const Machine& machine, std::byte* dst, const std::byte* src,
                const backend::StridedCopy& copy) noexcept
      : machine_(machine),
        cast_(*machine.kernels, copy.dst_dtype, copy.src_dtype),
        merged_(copy.axes, cast_.dst_size(), cast_.src_size()),
        rows_(copy.rows.empty() ? std::span(&origin, 1) : copy.rows),
        elements_(count_elements(merged_.axes)),
        strategy_(machine, rows_.size() * bytes_read(),
                  rows_.size() * elements_ * as_size(cast_.dst_size()), difficulty()),
        copier_(*machine.kernels, cast_, strategy_.store(), merged_.axes),
        dst_(dst),
        src_(src) {}

  void run() const noexcept {
    const bool fits_tile = elements_ * widest() <= machine_.tile_bytes;
    if (strategy_.is_small() && (copier_.takes_runs() || fits_tile)) {
      copy_rows();
    } else if (copier_.takes_runs() && merged_.axes.size() == 1 && rows_.size() == 1) {
      copy_one_run();
    } else if (streams_long_runs()) {
      copy_plain_runs();
    } else if (fits_tile && strategy_.exceeds_cache() && elements_ * widest() > short_row) {
      copy_long_rows();
    } else if (fits_tile) {
      copy_rows_reading_ahead();
    } else if (!stream_transposed()) {
      copy_in_blocks();
    }
  }

 private:
  static constexpr Row origin{};
  static constexpr std::size_t short_row = 1024;

  std::size_t widest() const noexcept {
    return as_size(std::max(cast_.dst_size(), cast_.src_size()));
  }

  /// Returns the bytes that one row reads. A broadcast element is read from memory only once.
  std::size_t bytes_read() const noexcept {
    std::int64_t bytes = cast_.src_size();
    for (const Axis& axis : merged_.axes) bytes *= axis.src_stride == 0 ? 1 : axis.extent;
    return as_size(bytes);
  }

  CopyStrategy::Difficulty difficulty() const noexcept {
    const Axis& run = merged_.axes[0];
    const bool has_long_runs = run.extent >= 64 && run.dst_stride == cast_.dst_size() &&
                               std::abs(run.src_stride) <= cast_.src_size();
    return {.casts = cast_.changes_bits(), .scatters = !has_long_runs};
  }

  std::byte* dst_at(const Row& row, const Offsets& block = {}) const noexcept {
    return dst_ + (merged_.origin.dst_offset + row.dst_offset + block.dst_offset);
  }
  const std::byte* src_at(const Row& row, const Offsets& block = {}) const noexcept {
    return src_ + (merged_.origin.src_offset + row.src_offset + block.src_offset);
  }

  void copy_rows() const noexcept {
    for (const Row& row : rows_) copier_.copy(dst_at(row), src_at(row), merged_.axes);
  }

  void copy_one_run() const noexcept {
    // This many elements of any dtype make whole cache lines.
    constexpr std::size_t grain = cache_line;
    const Axis run = merged_.axes[0];
    strategy_.share((elements_ + grain - 1) / grain, [&](std::size_t first, std::size_t last) {
      const std::int64_t begin = as_signed(first * grain);
      const Axis part{as_signed(std::min(last * grain, elements_)) - begin, run.dst_stride,
                      run.src_stride};
      const Offsets start{begin * run.dst_stride, begin * run.src_stride};
      copier_.copy(dst_at(rows_[0], start), src_at(rows_[0], start), {&part, 1});
    });
  }

  /// Whether the copy streams unchanged runs that are long enough for a plain copy to reach full
  /// speed on each, but short enough to give to one thread whole.
  bool streams_long_runs() const noexcept {
    const Axis& run = merged_.axes[0];
    const std::size_t bytes = as_size(run.extent * cast_.dst_size());
    return strategy_.store() == Store::Streaming && !cast_.changes_bits() &&
           run.dst_stride == cast_.dst_size() && run.src_stride == cast_.src_size() &&
           bytes >= 32 * detail::KiB && bytes <= 256 * detail::KiB;
  }

  void copy_plain_runs() const noexcept {
    const Axis& run = merged_.axes[0];
    const std::span outer = std::span<const Axis>(merged_.axes).subspan(1);
    const std::size_t runs_in_row = elements_ / as_size(run.extent);
    strategy_.share(rows_.size() * runs_in_row, [&](std::size_t first, std::size_t last) {
      for (std::size_t i = first; i < last; ++i) {
        const Offsets start = offsets_of_point(outer, as_signed(i % runs_in_row));
        const Row& row = rows_[i / runs_in_row];
        machine_.kernels->copy(dst_at(row, start), src_at(row, start),
                               as_size(run.extent * run.dst_stride), Store::Streaming);
      }
    });
  }

  /// Rows may lie anywhere, so the start of each row is prefetched well before its turn. The
  /// processor prefetches the rest of a long row by itself.
  void copy_rows_reading_ahead() const noexcept {
    constexpr std::size_t most_lines = 16;
    constexpr std::size_t lines_in_flight = 48;
    const Footprint footprint(merged_.axes, cast_.src_size());
    const std::span lines = footprint.lines().first(std::min(footprint.lines().size(), most_lines));
    const std::size_t distance = elements_ * widest() > 4096 ? 1 : lines_in_flight / lines.size();
    strategy_.share(rows_.size(), [&](std::size_t first, std::size_t last) {
      for (std::size_t i = first; i < last; ++i) {
        if (i + distance < last) ReadAhead(src_at(rows_[i + distance]), lines).fetch(lines.size());
        copier_.copy(dst_at(rows_[i]), src_at(rows_[i]), merged_.axes);
      }
    });
  }

  /// When rows come from main memory, even a long row ends before the processor's prefetcher
  /// reaches full speed. So the whole of a later row is prefetched while each row is written.
  void copy_long_rows() const noexcept {
    constexpr std::size_t lines_ahead = 128;
    const Footprint footprint(merged_.axes, cast_.src_size());
    const std::size_t distance = lines_ahead / footprint.lines().size() + 1;
    strategy_.share(rows_.size(), [&](std::size_t first, std::size_t last) {
      for (std::size_t i = first; i < last; ++i) {
        ReadAhead ahead;
        if (i + distance < last) ahead = {src_at(rows_[i + distance]), footprint.lines()};
        copier_.copy(dst_at(rows_[i]), src_at(rows_[i]), merged_.axes, ahead);
      }
    });
  }

  bool stream_transposed() const noexcept {
    return strategy_.store() == Store::Streaming && !cast_.changes_bits() && rows_.size() == 1 &&
           try_streamed_transpose(*machine_.kernels, strategy_, dst_at(rows_[0]), src_at(rows_[0]),
                                  merged_.axes, cast_.src_size());
  }

  /// Returns how many of a block's elements should be adjacent in the source.
  std::int64_t src_run(std::int64_t capacity) const noexcept {
    if (copier_.takes_runs()) return 1;
    // Scattered reads are slow, while scattered pairs of lines are cheap to stream.
    const std::int64_t most = capacity * cast_.dst_size() / as_signed(2 * cache_line);
    const auto is_long_in_source = [&](const Axis& axis) {
      return axis.src_stride == cast_.src_size() && axis.extent >= most;
    };
    const std::span<const Axis> axes = merged_.axes;
    if (!cast_.changes_bits() && copier_.streams_lines(dst_at(rows_[0]), axes) &&
        std::ranges::any_of(axes.subspan(1), is_long_in_source)) {
      return most;
    }
    // The more axes there are, the sooner one of them ends a run of the destination.
    return (axes.size() > 2 ? 128 : 256) / cast_.src_size();
  }

  void copy_in_blocks() const noexcept {
    const bool runs = copier_.takes_runs();
    const std::int64_t capacity = as_signed(machine_.tile_bytes / widest());
    const Blocks blocks(
        merged_.axes, capacity, src_run(capacity),
        runs || !strategy_.exceeds_cache() ? Blocks::Order::Destination : Blocks::Order::Panels);
    std::optional<Footprint> footprint;
    if (strategy_.exceeds_cache()) {
      Axes whole_block;
      blocks.locate(0, whole_block);
      footprint.emplace(whole_block, cast_.src_size());
    }

    const std::size_t count = blocks.count();
    strategy_.share(rows_.size() * count, [&](std::size_t first, std::size_t last) {
      std::array<Axes, 2> axes;  // Holds this block's axes and the next block's, alternately.
      Offsets next = blocks.locate(first % count, axes[first % 2]);
      for (std::size_t i = first; i < last; ++i) {
        const Offsets block = next;
        ReadAhead ahead;
        if (i + 1 < last) {
          next = blocks.locate((i + 1) % count, axes[(i + 1) % 2]);
          if (footprint) ahead = {src_at(rows_[(i + 1) / count], next), footprint->lines()};
        }
        const Row& row = rows_[i / count];
        copier_.copy(dst_at(row, block), src_at(row, block), axes[i % 2], ahead);
      }
    });
  }

  const Machine& machine_;
  Cast cast_;
  MergedAxes merged_;
  std::span<const Row> rows_;
  std::size_t elements_;  // In one row.
  CopyStrategy strategy_;
  BlockCopier copier_;
  std::byte* dst_;
  const std::byte* src_;
};

}  // namespace

void copy_strided(const Machine& machine, std::byte* dst, const std::byte* src,
                  const backend::StridedCopy& copy) noexcept {
  const DefaultFloatMode float_mode;
  StridedCopier(machine, dst, src, copy).run();
}

void copy_strided(std::byte* dst, const std::byte* src, const backend::StridedCopy& copy) {
  copy_strided(Machine::host(), dst, src, copy);
}

void copy_strided_part(std::byte* dst, const std::byte* src, const backend::StridedCopy& copy,
                       std::size_t whole) {
  copy_strided(for_part_of(Machine::host(), whole), dst, src, copy);
}

}  // namespace ferry::kernels
