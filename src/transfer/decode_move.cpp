#include "transfer/decode_move.hpp"

#include <algorithm>

#include "base/checked.hpp"
#include "base/dtype.hpp"
#include "encodings/tile_decoder.hpp"
#include "io/file.hpp"
#include "kernels/axes.hpp"
#include "kernels/kernels.hpp"
#include "runtime/open_device.hpp"
#include "runtime/staging_depth.hpp"
#include "runtime/storage.hpp"
#include "transfer/commands.hpp"
#include "transfer/operand.hpp"

namespace ferry::detail {
namespace {

using backend::QuantizedRows;
using encodings::Encoding;
using encodings::Packing;
using encodings::Part;
using encodings::Role;
using encodings::Tile;

constexpr std::int64_t weight_size = sizeof(float);
/// This limit makes a decoded row of any dtype fit a slot, together with the rest of its first and
/// last blocks.
constexpr std::size_t most_tile_columns = staging_slot_size / 32;
/// Rows with more than this many unwanted bytes between them are read one by one.
constexpr std::size_t largest_skip = 32 * KiB;

/// Whether the codes are stored column by column, as GPTQ and AWQ store them.
bool has_codes_by_column(const Encoding& encoding) noexcept {
  return encoding.codes().column_stride > encoding.codes().row_stride;
}

/// Returns the size that a tile should not exceed. A small tile is still in the cache when it is
/// decoded, and lets several threads share a small tensor. But codes stored by column need wide
/// tiles, and a remote source needs long requests.
std::size_t tile_budget(const Encoding& encoding) noexcept {
  const File& file = *encoding.codes().file;
  if (file.local() && !has_codes_by_column(encoding)) return 1 * MiB;
  return std::clamp(file.hints().request_size, 256 * KiB, staging_slot_size);
}

/// Describes a tile for a device's decoder. Empty if the encoding is beyond what devices decode.
std::optional<QuantizedRows> describe_for_device(const Tile& tile) {
  const Encoding& encoding = tile.encoding();
  const Part& codes = encoding.codes();
  const auto narrow = [](std::size_t value) { return static_cast<std::uint32_t>(value); };
  QuantizedRows rows{.code_dtype = codes.dtype,
                     .columns = narrow(tile.columns().size()),
                     .pitch = narrow(tile.window(codes).pitch)};
  if (encoding.gguf_type) {
    rows.codes = QuantizedRows::Codes::GgufBlocks;
    rows.gguf_type = encoding.gguf_type->id;
    return encoding.parts.size() == 1 ? std::optional(rows) : std::nullopt;
  }
  const bool is_e2m1 = codes.packing == Packing::E2M1;
  if (encoding.parts.size() != 2 || (!is_e2m1 && codes.packing != Packing::None)) return {};
  rows.codes = is_e2m1 ? QuantizedRows::Codes::E2M1 : QuantizedRows::Codes::Bytes;

  const Part& scales = *encoding.find(Role::Scales);
  const std::size_t height = encoding.matrix_rows();
  const std::size_t first = tile.rows().begin % height;
  const bool is_one_grid =
      height % scales.down.weights == 0 || first + tile.rows().size() <= height;
  if (!is_one_grid || std::max(scales.down.weights, scales.across.weights) > INT32_MAX / 2)
    return {};
  rows.scales = {scales.dtype,
                 narrow(tile.window(scales).offset),
                 narrow(tile.window(scales).pitch),
                 narrow(scales.down.weights),
                 narrow(scales.across.weights),
                 narrow(first % scales.down.weights),
                 narrow(tile.columns().begin % scales.across.weights)};
  return rows;
}

}  // namespace

std::vector<DecodeMove> DecodeMove::plan(const char* operation, const BufferView& dst,
                                         const BufferView& weights, const Encoding& encoding) {
  if (!copy_move(operation, dst, weights)) return {};
  Move whole = move_between(dst.shape() ? dst : dst.shaped(*weights.shape()), weights);

  // From here on, the source's offsets and strides count weights, and its strides are positive.
  std::int64_t dst_origin = as_signed(whole.dst.offset);
  std::int64_t origin = as_signed(whole.src.offset) / weight_size;
  for (backend::Axis& axis : whole.axes) {
    axis.src_stride /= weight_size;
    if (axis.src_stride > 0) continue;
    dst_origin += (axis.extent - 1) * axis.dst_stride;
    origin += (axis.extent - 1) * axis.src_stride;
    axis = {axis.extent, -axis.dst_stride, -axis.src_stride};
  }
  std::ranges::sort(whole.axes, {}, &backend::Axis::src_stride);

  const std::size_t width = encoding.columns();
  backend::Axis across{1, as_signed(element_size(whole.dst.dtype)), 1};
  kernels::Axes outer;
  for (const backend::Axis& axis : whole.axes) {
    if (as_size(axis.src_stride) < width) {
      across = axis;
    } else {
      kernels::append_merging(outer, axis);
    }
  }
  if (outer.empty()) outer.push_back({1, 0, as_signed(width)});
  const backend::Axis down = outer[0];

  std::vector<DecodeMove> moves;
  const auto add_matrix = [&](std::int64_t dst_offset, std::int64_t first) {
    const Positions rows{as_size(first) / width, as_size(down.src_stride) / width,
                         as_size(down.extent), down.dst_stride};
    const Positions columns{as_size(first) % width, as_size(across.src_stride),
                            as_size(across.extent), across.dst_stride};
    DecodeMove(encoding, {whole.dst.storage, as_size(dst_offset), whole.dst.dtype}, rows, columns)
        .cut_into(moves);
  };
  kernels::for_each_point(dst_origin, origin, std::span(outer).subspan(1), add_matrix);
  return moves;
}

void DecodeMove::cut_into(std::vector<DecodeMove>& moves) const {
  std::vector<DecodeMove> later{*this};
  while (!later.empty()) {
    DecodeMove move = later.back();
    later.pop_back();
    while (const auto axis = move.axis_to_cut()) later.push_back(move.split_off(axis));
    move.kept_offset_ = round_up(kept_bytes(moves), tile_alignment);
    moves.push_back(move);
  }
}

/// Returns the axis along which to halve the move, or null if its tile is small enough. The choice
/// keeps the runs in the file long, unless every piece would then have to read all the scales
/// again.
DecodeMove::Positions DecodeMove::* DecodeMove::axis_to_cut() const {
  const Tile whole = tile();
  if (columns_.span().size() > most_tile_columns) return &DecodeMove::columns_;
  const bool by_column = has_codes_by_column(*encoding_);
  const std::size_t skipped = (rows_.step - 1) * whole.window(encoding_->codes()).pitch;
  if (!by_column && rows_.count > 1 && skipped > largest_skip) return &DecodeMove::rows_;
  if (whole.nbytes() <= tile_budget(*encoding_)) return nullptr;

  const bool is_wide = columns_.count > 1 && whole.columns().size() > 256;
  if (by_column && is_wide && !encoding_->is_reordered) return &DecodeMove::columns_;
  if (rows_.count > 1) return &DecodeMove::rows_;
  if (is_wide) return &DecodeMove::columns_;
  if (whole.nbytes() <= staging_slot_size) return nullptr;
  fail(ErrorCode::Unsupported, "one row's scales take ", whole.nbytes(),
       " bytes, above the limit of ", staging_slot_size);
}

/// Keeps the first half along `axis`, and returns the second. The cut falls between blocks if it
/// can, so that no block is read twice.
DecodeMove DecodeMove::split_off(Positions DecodeMove::* axis) {
  Positions& kept = this->*axis;
  std::size_t half = kept.count / 2;
  const std::size_t unit = axis == &DecodeMove::rows_ ? 32 : 128;
  if (kept.step == 1 && half >= unit) half -= (kept.first + half) % unit;

  DecodeMove rest = *this;
  (rest.*axis).first += half * kept.step;
  (rest.*axis).count -= half;
  rest.dst_.offset += as_size(as_signed(half) * kept.dst_stride);
  kept.count = half;
  return rest;
}

Tile DecodeMove::tile() const { return {*encoding_, rows_.span(), columns_.span()}; }

FileMove DecodeMove::fetch(const Tile& tile, const Part& part, const Storage* buffer,
                           std::size_t offset) {
  const auto& [rows, columns, start, pitch] = tile.window(part);
  const std::int64_t cell = as_signed(element_size(part.dtype));
  const std::int64_t first =
      as_signed(rows.begin) * part.row_stride + as_signed(columns.begin) * part.column_stride;
  Move move{{buffer, offset + start, part.dtype},
            {nullptr, as_size(first * cell), part.dtype},
            {{as_signed(rows.size()), as_signed(pitch), part.row_stride * cell},
             {as_signed(columns.size()), cell, part.column_stride * cell}}};
  return *FileMove::make(std::move(move), Side::Src, part.offset);
}

Move DecodeMove::from_rows(Place src, std::size_t pitch, std::size_t row_step) const {
  const std::size_t column_stride = columns_.step * element_size(src.dtype);
  Move move{dst_,
            src,
            {{as_signed(rows_.count), rows_.dst_stride, as_signed(pitch * row_step)},
             {as_signed(columns_.count), columns_.dst_stride, as_signed(column_stride)}}};
  move.simplify();
  return move;
}

/// Returns the move to the destination from the whole tile, as if that were decoded to f32 at
/// offset 0.
Move DecodeMove::from_tile(const Tile& tile) const {
  const std::size_t first = columns_.first - tile.columns().begin;
  return from_rows({nullptr, first * weight_size, DType::F32}, tile.columns().size() * weight_size,
                   rows_.step);
}

bool DecodeMove::device_can_decode() const {
  if (memory().host_visible()) return false;
  const Tile whole = tile();
  const std::optional<QuantizedRows> rows = describe_for_device(whole);
  const Move move = from_tile(whole);
  return rows && memory().device().backend().can_decode(memory().region(move.dst.offset), *rows,
                                                        move.geometry());
}

void DecodeMove::run_on_device(const Storage& buffer, std::size_t offset,
                               const Storage& scratch) const {
  const Tile whole = tile();
  const Move upload = Move::bytes(scratch, 0, buffer, offset, whole.nbytes());
  const Move move = from_tile(whole);
  const auto decode = [&](backend::Queue& queue) {
    queue.decode(memory().region(move.dst.offset), scratch.region(0), *describe_for_device(whole),
                 move.src.offset, move.geometry());
  };
  Queues queues;
  Commands commands;
  commands.issue(upload, route_on(memory().device(), upload).value(), queues, decode);
  commands.wait();
}

bool DecodeMove::decodes_in_place() const noexcept {
  return memory().host_visible() && columns_.step == 1 &&
         columns_.dst_stride == as_signed(element_size(dst_.dtype));
}

void DecodeMove::run_on_host(const Storage& buffer, std::size_t offset, const Storage* slot) const {
  const Tile whole = tile();
  // If a tile holds only part of each row, the row leaves the cache before its next part is
  // written, so streaming stores are better.
  const bool streams = decodes_in_place() && whole.columns().size() < encoding_->columns();
  encodings::TileDecoder decoder(whole, buffer.host() + offset, dst_.dtype,
                                 streams ? kernels::Store::Streaming : kernels::Store::Cached);
  const auto decode = [&](const Positions& rows, std::byte* dst, std::int64_t pitch) {
    for (std::size_t i = 0; i < rows.count; ++i) {
      decoder.decode(rows.first + i * rows.step, columns_.span(), dst + as_signed(i) * pitch);
    }
  };
  if (decodes_in_place()) return decode(rows_, memory().host() + dst_.offset, rows_.dst_stride);

  const std::size_t pitch = columns_.span().size() * element_size(dst_.dtype);
  DecodeMove strip = *this;
  for (std::size_t left = rows_.count; left > 0; left -= strip.rows_.count) {
    strip.rows_.count = std::min(left, slot->size() / pitch);
    decode(strip.rows_, slot->host(), as_signed(pitch));
    if (Move move = strip.from_rows({slot, 0, dst_.dtype}, pitch, 1); memory().host_visible()) {
      kernels::copy_strided_part(memory().host() + move.dst.offset, slot->host() + move.src.offset,
                                 move.geometry(),
                                 encoding_->shape.elements() * element_size(dst_.dtype));
    } else {
      run_between_memories(std::move(move));
    }
    strip.rows_.first += strip.rows_.count * rows_.step;
    strip.dst_.offset += as_size(as_signed(strip.rows_.count) * rows_.dst_stride);
  }
}

std::size_t kept_bytes(const std::vector<DecodeMove>& moves) {
  return moves.empty() ? 0 : moves.back().kept_offset() + moves.back().tile().nbytes();
}

}  // namespace ferry::detail
