#include "backends/webgpu/on_device.hpp"

#include <algorithm>

#include "base/checked.hpp"

namespace ferry::webgpu {
namespace {

using backend::Axis;
using detail::as_size;

/// Each run takes a row of the patcher's table, so a fill with more runs than this is better
/// written from the host in chunks.
constexpr std::size_t most_fill_runs = 1U << 20U;

/// What a fill writes: a run of `size` bytes at each position of `axes`.
struct FillRuns {
  FillRuns(std::span<const Axis> all, std::size_t element_size) : axes(all), size(element_size) {
    if (!axes.empty() && axes.back().dst_stride == detail::as_signed(size)) {
      size *= as_size(axes.back().extent);
      axes = axes.first(axes.size() - 1);
    }
    for (const Axis& axis : axes) runs *= as_size(axis.extent);
  }

  [[nodiscard]] std::size_t offset_of(std::size_t run) const noexcept {
    std::size_t offset = 0;
    for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
      offset += run % as_size(axis->extent) * static_cast<std::size_t>(axis->dst_stride);
      run /= as_size(axis->extent);
    }
    return offset;
  }

  std::span<const Axis> axes;
  std::size_t size;
  std::size_t runs = 1;
};

}  // namespace

// What a copy command cannot do goes through the scratch buffer: unaligned ends, runs whose two
// sides start at different offsets within a word, and copies within one buffer.
void copy(const Context& context, const Patcher& patcher, Position dst, Position src,
          std::span<const backend::Run> runs) {
  Session session(context);
  const Splitter split(session.api(), dst.buffer, runs.size());
  Packer packer(src.buffer, patcher.scratch_size());
  std::vector<Piece> bodies;
  std::vector<Piece> ends;
  const auto flush = [&] {
    packer.pack(session, patcher.scratch());
    for (const auto& [to, from, size] : bodies) {
      session.copy({dst.buffer, to}, {patcher.scratch(), from}, size);
    }
    bodies.clear();
    patcher.copy(session, dst.buffer, ends);
  };

  for (const backend::Run& run : runs) {
    Piece rest = piece_of(run, dst.offset, src.offset);
    const Split parts =
        rest.dst % word == rest.src % word ? split(rest.dst, rest.size) : Split{rest.size, 0, 0};
    packer.add(take_front(rest, parts.head), ends, flush);
    if (const Piece body = take_front(rest, parts.body); dst.buffer == src.buffer) {
      packer.add(body, bodies, flush);
    } else if (body.size > 0) {
      session.copy({dst.buffer, body.dst}, {src.buffer, body.src}, body.size);
    }
    packer.add(rest, ends, flush);
  }
  flush();
}

bool can_fill(const Api& api, WGPUBuffer dst, std::span<const Axis> axes,
              std::size_t element_size) {
  return (api.buffer_usage(dst) & WGPUBufferUsage_Storage) != 0 &&
         FillRuns(axes, element_size).runs <= most_fill_runs;
}

void fill(const Context& context, const Patcher& patcher, Position dst, std::span<const Axis> axes,
          std::span<const std::byte> element) {
  const FillRuns written(axes, element.size());
  const bool zero = std::ranges::all_of(element, [](std::byte b) { return b == std::byte{0}; });
  Session session(context);
  const Splitter split(session.api(), dst.buffer, written.runs);
  std::vector<Piece> pieces;
  for (std::size_t run = 0; run < written.runs; ++run) {
    const std::size_t offset = dst.offset + written.offset_of(run);
    const auto [head, body, tail] = zero ? split(offset, written.size) : Split{written.size};
    if (head > 0) pieces.push_back({offset, 0, head});
    if (body > 0) session.api().clear(session.encoder(), dst.buffer, offset + head, body);
    if (tail > 0) pieces.push_back({offset + head + body, 0, tail});
  }
  patcher.fill(session, dst.buffer, pieces, element);
}

}  // namespace ferry::webgpu
