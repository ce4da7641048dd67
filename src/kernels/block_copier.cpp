#include "kernels/block_copier.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/checked.hpp"
#include "kernels/axes.hpp"
#include "kernels/rearrange.hpp"

namespace ferry::kernels {
namespace {

using detail::as_signed;
using detail::as_size;

/// Thresholds for the length of a run, in bytes. Shorter runs cost more in calls, or in cache lines
/// that are only partly streamed.
constexpr std::int64_t shortest_call = 128;
constexpr std::int64_t shortest_streamed_call = 1024;
constexpr std::int64_t short_streamed_run = 4096;
constexpr std::int64_t shortest_cast_source = 512;

struct alignas(cache_line) Tile {
  std::array<std::byte, largest_tile> bytes;
};

/// `element` must have 1, 2, 4, 8 or 16 bytes.
Pattern make_pattern(std::span<const std::byte> element) noexcept {
  Pattern pattern;
  for (std::size_t i = 0; i < pattern.size(); ++i) pattern[i] = element[i & (element.size() - 1)];
  return pattern;
}

/// Returns `axes` with one side replaced by a dense tile of elements of `size` bytes.
Axes with_dense(std::int64_t Axis::* side, std::span<const Axis> axes, std::int64_t size) noexcept {
  Axes result;
  std::int64_t stride = size;
  for (Axis axis : axes) {
    axis.*side = stride;
    stride *= axis.extent;
    append_merging(result, axis);
  }
  return result;
}

/// A transpose fills many lines of the destination a little at a time. If those lines lie a
/// multiple of `critical_stride` apart, they share a few sets of the cache and evict each other
/// before they are full.
bool thrashes_cache(std::span<const Axis> axes, std::int64_t size) noexcept {
  constexpr std::int64_t critical_stride = 1024;
  return std::ranges::any_of(axes.subspan(1), [&](const Axis& axis) {
    return axis.src_stride == size && axis.dst_stride % critical_stride == 0;
  });
}

/// The cache lines at the ends of a run are written only in part, so they have to be read first.
void prefetch_ends(std::byte* dst, std::span<const Axis> axes) noexcept {
  const std::int64_t last = axes[0].extent * axes[0].dst_stride - 1;
  for_each_point(dst, std::int64_t{0}, axes.subspan(1), [last](std::byte* run, std::int64_t) {
    if (skew_of(run) != 0) prefetch(run, 0);
    if (skew_of(run + last) != cache_line - 1) prefetch(run, last);
  });
}

}  // namespace

BlockCopier::BlockCopier(const KernelSet& kernels, const Cast& cast, Store store,
                         std::span<const Axis> axes) noexcept
    : kernels_(kernels), cast_(cast), store_(store), method_(choose_method(axes)) {}

BlockCopier::Method BlockCopier::choose_method(std::span<const Axis> axes) const noexcept {
  const std::int64_t shortest = store_ == Store::Streaming ? shortest_streamed_call : shortest_call;
  const Axis& run = axes[0];
  const bool is_dense = run.dst_stride == cast_.dst_size();
  if (is_dense && (axes.size() == 1 || run.extent * run.dst_stride >= shortest)) {
    if (run.src_stride == cast_.src_size()) {
      // Short runs that follow each other in the destination are gathered, and cast as one.
      const bool gathers = cast_.changes_bits() && axes.size() > 1 &&
                           run.extent * run.src_stride < shortest_cast_source &&
                           axes[1].dst_stride == run.extent * run.dst_stride;
      return gathers ? Method::ThroughTile : Method::CastRuns;
    }
    if (run.src_stride == 0) return Method::FillRuns;
  }
  const bool tile_pays =
      is_dense && (store_ == Store::Streaming || thrashes_cache(axes, cast_.src_size()));
  return cast_.changes_bits() || tile_pays ? Method::ThroughTile : Method::Rearrange;
}

bool BlockCopier::streams_lines(const std::byte* dst, std::span<const Axis> axes) const noexcept {
  const auto is_whole = [](std::int64_t bytes) { return bytes % std::int64_t{cache_line} == 0; };
  return store_ == Store::Streaming && skew_of(dst) == 0 &&
         axes[0].dst_stride == cast_.dst_size() && is_whole(axes[0].extent * axes[0].dst_stride) &&
         std::ranges::all_of(axes.subspan(1), is_whole, &Axis::dst_stride);
}

void BlockCopier::copy_axes(std::byte* dst, const std::byte* src, std::span<const Axis> axes,
                            ReadAhead next) const noexcept {
  switch (method_) {
    case Method::CastRuns:
      cast_runs(dst, src, axes, next);
      break;
    case Method::FillRuns:
      for_each_point(dst, src, axes.subspan(1), [&](std::byte* to, const std::byte* from) {
        fill_run(to, from, axes[0].extent);
      });
      break;
    case Method::Rearrange:
      rearrange(kernels_, dst, src, axes, cast_.src_size());
      break;
    case Method::ThroughTile:
      copy_through_tile(dst, src, axes, next);
      break;
  }
}

void BlockCopier::fill_run(std::byte* dst, const std::byte* element,
                           std::int64_t count) const noexcept {
  std::array<std::byte, widest_element> value;
  cast_(value.data(), element, 1, Store::Cached);
  const Pattern pattern = make_pattern(std::span(value).first(as_size(cast_.dst_size())));
  kernels_.fill(dst, as_size(count * cast_.dst_size()), pattern, store_);
}

// Rearranges the block into a tile, and casts it from there. The tile stays in the cache, so memory
// is still read once and written once. This way any shuffle combines with any cast, and the
// destination is written in whole runs.
void BlockCopier::copy_through_tile(std::byte* dst, const std::byte* src,
                                    std::span<const Axis> axes, ReadAhead next) const noexcept {
  const std::int64_t size = cast_.src_size();
  const Axes out = with_dense(&Axis::src_stride, axes, size);
  const bool has_runs = !out.empty() && out[0].dst_stride == cast_.dst_size();
  const bool streams_short_runs = store_ == Store::Streaming && has_runs && out.size() > 1 &&
                                  out[0].extent * out[0].dst_stride < short_streamed_run;
  if (streams_short_runs && !streams_lines(dst, out)) prefetch_ends(dst, out);

  Tile tile;
  rearrange(kernels_, tile.bytes.data(), src, with_dense(&Axis::dst_stride, axes, size), size);

  constexpr std::int64_t shortest_run = 16;
  if (streams_short_runs) {
    cast_and_stream(dst, tile.bytes.data(), axes, next);
  } else if (has_runs && (out.size() == 1 || out[0].extent >= shortest_run)) {
    cast_runs(dst, tile.bytes.data(), out, next);
  } else {
    cast_and_scatter(dst, tile.bytes.data(), axes);
  }
}

void BlockCopier::cast_runs(std::byte* dst, const std::byte* src, std::span<const Axis> axes,
                            ReadAhead next) const noexcept {
  const Axis run = axes[0];
  const std::span<const Axis> others = axes.subspan(1);
  if (!cast_.changes_bits() && axes.size() <= 2 && streams_lines(dst, axes)) {
    const Axis runs = others.empty() ? Axis{1, 0, 0} : others[0];
    return kernels_.stream_runs(dst, src, as_size(run.extent * run.dst_stride), runs, next);
  }
  if (next.lines_left() == 0) {
    if (!cast_.changes_bits() && store_ == Store::Cached && !others.empty() &&
        run.extent * run.dst_stride < short_run_bytes) {
      return rearrange(kernels_, dst, src, axes, cast_.src_size());
    }
    for_each_point(dst, src, others, [&](std::byte* to, const std::byte* from) {
      cast_(to, from, run.extent, store_);
    });
    return;
  }

  // Long runs are cast in pieces that end on cache lines, with a share of the prefetching before
  // each piece.
  const std::int64_t piece = 1024 / run.dst_stride;
  const std::size_t pieces = count_elements(others) * as_size((run.extent + piece - 1) / piece);
  const std::size_t share = (next.lines_left() + pieces - 1) / pieces;
  const std::int64_t pitch = others.empty() ? 0 : others[0].dst_stride;
  for_each_point(dst, src, others, [&](std::byte* to, const std::byte* from) {
    // The lines at the ends of a run are not streamed, so those of a later run are prefetched.
    for (const std::int64_t end : {4 * pitch, 4 * pitch + run.extent * run.dst_stride}) {
      if ((skew_of(to) + end) % std::int64_t{cache_line} != 0) prefetch(to, end);
    }
    std::int64_t most = run.extent > piece ? piece - skew_of(to) / run.dst_stride : piece;
    for (std::int64_t done = 0; done < run.extent; done += most, most = piece) {
      next.fetch(share);
      cast_(to + done * run.dst_stride, from + done * run.src_stride,
            std::min(most, run.extent - done), store_);
    }
  });
}

// Casts the whole tile into a second tile, and streams the runs from there. A call to cast each
// short run would cost more than this extra pass through the cache.
void BlockCopier::cast_and_stream(std::byte* dst, const std::byte* tile, std::span<const Axis> axes,
                                  ReadAhead next) const noexcept {
  Tile converted;
  if (cast_.changes_bits()) {
    cast_(converted.bytes.data(), tile, as_signed(count_elements(axes)), Store::Cached);
    tile = converted.bytes.data();
  }
  const Axes out = with_dense(&Axis::src_stride, axes, cast_.dst_size());
  const std::span others = std::span<const Axis>(out).subspan(2);
  const std::size_t share = next.lines_left() / count_elements(others) + 1;
  for_each_point(dst, tile, others, [&](std::byte* to, const std::byte* from) {
    kernels_.stream_runs(to, from, as_size(out[0].extent * out[0].dst_stride), out[1],
                         next.take(share));
  });
}

void BlockCopier::cast_and_scatter(std::byte* dst, const std::byte* tile,
                                   std::span<const Axis> axes) const noexcept {
  Tile converted;
  cast_(converted.bytes.data(), tile, as_signed(count_elements(axes)), Store::Cached);
  const std::int64_t size = cast_.dst_size();
  rearrange(kernels_, dst, converted.bytes.data(), with_dense(&Axis::src_stride, axes, size), size);
}

}  // namespace ferry::kernels
