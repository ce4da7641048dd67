#include "encodings/tile_decoder.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/checked.hpp"
#include "base/dtype.hpp"
#include "encodings/e2m1.hpp"
#include "encodings/ggml_library.hpp"
#include "kernels/machine.hpp"

namespace ferry::encodings {
namespace {

using detail::as_signed;
using kernels::Store;

/// A multiple of every block's length.
constexpr std::size_t weights_at_once = 1024;
constexpr unsigned word_bits = 32;

constexpr NibbleLevels list_levels(float (*level_of)(unsigned code)) {
  NibbleLevels levels{};
  for (unsigned code = 0; code < levels.size(); ++code) levels[code] = level_of(code);
  return levels;
}

const NibbleLevels* nibble_levels_of(const Encoding& encoding) noexcept {
  static constexpr NibbleLevels e2m1 = list_levels(e2m1_value);
  static constexpr NibbleLevels whole =
      list_levels([](unsigned code) { return static_cast<float>(code); });
  if (encoding.codes().packing == Packing::E2M1) return &e2m1;
  return encoding.codes().packing == Packing::AlongRows && encoding.bits == 4 ? &whole : nullptr;
}

std::uint32_t word_at(const std::byte* words, std::size_t index) noexcept {
  std::uint32_t word = 0;
  std::memcpy(&word, words + index * sizeof word, sizeof word);
  return word;
}

void widen(const kernels::KernelSet& kernels, DType dtype, const std::byte* cells,
           std::size_t count, float* dst) noexcept {
  kernels::Cast(kernels, DType::F32, dtype)(reinterpret_cast<std::byte*>(dst), cells,
                                            as_signed(count), Store::Cached);
}

}  // namespace

TileDecoder::TileDecoder(const Tile& tile, const std::byte* bytes, DType dst_dtype, Store store)
    : tile_(tile),
      encoding_(tile.encoding()),
      bytes_(bytes),
      kernels_(*kernels::Machine::host().kernels),
      decoders_(host_decoders()),
      decode_blocks_(encoding_.gguf_type ? block_decoder(*encoding_.gguf_type) : nullptr),
      round_(kernels_, dst_dtype, DType::F32),
      store_(kernels_.fence ? store : Store::Cached),
      matrix_rows_(encoding_.matrix_rows()),
      global_scale_(encoding_.find(Role::GlobalScale)),
      nibble_levels_(nibble_levels_of(encoding_)) {
  const Part* const scales = encoding_.find(Role::Scales);
  if (scales == nullptr) return;
  const std::size_t groups = tile.window(*scales).columns.size();
  scales_ = {scales, std::vector<float>(groups)};
  zero_points_ = {encoding_.find(Role::ZeroPoints), std::vector(groups, encoding_.zero_point)};
  biases_ = {encoding_.find(Role::Biases), std::vector(groups, -0.0F)};  // -0 keeps a zero's sign.
  if (const Part* indices = encoding_.find(Role::GroupIndices)) list_groups(*indices);
}

TileDecoder::~TileDecoder() {
  if (store_ == Store::Streaming) kernels_.fence();
}

void TileDecoder::list_groups(const Part& indices) {
  const Range columns = tile_.columns();
  const Range groups = tile_.window(*scales_.part).columns;
  const std::byte* const words = bytes_ + tile_.window(indices).offset;
  group_of_.resize(columns.size());
  bool in_order = true;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    const std::uint32_t group = word_at(words, i);
    in_order &= group == scales_.part->across.first_cell(columns.begin + i);
    if (encoding_.is_reordered ? group >= groups.end : !in_order) {
      detail::fail(ErrorCode::BadFormat, "its g_idx puts column ", columns.begin + i, " in group ",
                   static_cast<std::int32_t>(group), ", but ",
                   encoding_.is_reordered ? detail::concat("there are ", groups.end, " groups")
                                          : "the config has no desc_act");
    }
    group_of_[i] = static_cast<std::int32_t>(group);
  }
  if (in_order) group_of_.clear();
}

const std::byte* TileDecoder::cells(const Part& part, std::size_t part_row) const noexcept {
  const Tile::Window& window = tile_.window(part);
  return bytes_ + window.offset + (part_row - window.rows.begin) * window.pitch;
}

void TileDecoder::unpack(const Part& part, StackedRow row, std::size_t first, std::size_t count,
                         float* dst) const {
  const std::byte* const start =
      cells(part, part.first_row(row)) + first * detail::element_size(part.dtype);
  switch (part.packing) {
    case Packing::None:
      return widen(kernels_, part.dtype, start, count, dst);
    case Packing::GgufBlocks:
      return decode_blocks_(start, dst, as_signed(count));
    case Packing::E2M1:
      return decoders_.nibbles(dst, start, count, *nibble_levels_);
    case Packing::AlongRows:
      return unpack_along(start, count, dst);
    default:
      return unpack_across(part, row, first, count, dst);
  }
}

void TileDecoder::unpack_along(const std::byte* words, std::size_t count, float* dst) const {
  const unsigned bits = encoding_.bits;
  if (bits == 4) return decoders_.nibbles(dst, words, count, *nibble_levels_);
  if (bits == 8) return widen(kernels_, DType::U8, words, count, dst);
  std::uint64_t held = 0;
  unsigned held_bits = 0;
  for (std::size_t i = 0, next = 0; i < count; ++i, held >>= bits, held_bits -= bits) {
    if (held_bits < bits) {
      held |= std::uint64_t{word_at(words, next++)} << held_bits;
      held_bits += word_bits;
    }
    dst[i] = static_cast<float>(static_cast<std::int32_t>(held & ((1U << bits) - 1)));
  }
}

void TileDecoder::unpack_across(const Part& part, StackedRow row, std::size_t first,
                                std::size_t count, float* dst) const {
  const unsigned bits = encoding_.bits;
  const std::uint32_t mask = (1U << bits) - 1;
  std::size_t field = row.within & (part.down.weights - 1);
  if (part.packing == Packing::AcrossRowsInterleaved) field = field / 2 + field % 2 * 4;
  const std::size_t word_row = part.first_row(row) + field * bits / word_bits;
  const auto shift = static_cast<unsigned>(field * bits % word_bits);
  const std::byte* const words = cells(part, word_row) + first * sizeof(std::uint32_t);

  std::uint32_t ones = 0;
  if (part.packing == Packing::AcrossRowsLessOne) {
    ones = word_bits % bits == 0 ? UINT32_MAX / mask : 1U << shift;
  }
  if (shift + bits <= word_bits) {
    return decoders_.word_fields(dst, words, count, {ones, shift, mask});
  }

  for (std::size_t i = 0; i < count; ++i) {
    const std::uint64_t next = word_at(words + tile_.window(part).pitch, i);
    const std::uint64_t both = (next << word_bits | word_at(words, i)) + ones;
    dst[i] = static_cast<float>(static_cast<std::int32_t>(both >> shift & mask));
  }
}

/// Unpacks `terms` for `row`, unless they are up to date. Returns whether it did.
bool TileDecoder::refresh(Terms& terms, StackedRow row) const {
  if (terms.part == nullptr) return false;
  const Part& part = *terms.part;
  const std::size_t wanted =
      part.packing == Packing::None ? part.first_row(row) : row.matrix * matrix_rows_ + row.within;
  if (wanted == terms.row) return false;
  unpack(part, row, 0, terms.values.size(), terms.values.data());
  terms.row = wanted;
  return true;
}

void TileDecoder::prepare(StackedRow row) {
  refresh(biases_, row);
  if (refresh(zero_points_, row) && encoding_.zero_point != 0) {
    for (float& value : zero_points_.values) value += encoding_.zero_point;
  }
  if (!refresh(scales_, row) || global_scale_ == nullptr) return;
  float factor = 0;
  unpack(*global_scale_, row, 0, 1, &factor);
  if (encoding_.divides) {
    for (float& scale : scales_.values) scale /= factor;
  } else {
    for (float& scale : scales_.values) scale *= factor;
  }
}

/// Splits `columns` into the tail of one group, whole groups, and the head of another, and calls
/// `visit(first_column, groups, length, affine)` for each of these that is not empty.
template <class Visit>
void TileDecoder::for_each_group_run(Range columns, Visit visit) const {
  const Affine affine{zero_points_.values.data(), scales_.values.data(), biases_.values.data()};
  const Grouping across = scales_.part->across;
  const std::size_t first_group = tile_.window(*scales_.part).columns.begin;
  for (std::size_t at = columns.begin, end = columns.end; at < end;) {
    const std::size_t group = across.first_cell(at);
    const std::size_t length = std::min((group + 1) * across.weights, end) - at;
    const std::size_t groups = length == across.weights ? across.first_cell(end - at) : 1;
    visit(at, groups, length, affine + (group - first_group));
    at += groups * length;
  }
}

void TileDecoder::rescale(Range columns, float* values) const {
  if (!group_of_.empty()) {
    const Affine affine{zero_points_.values.data(), scales_.values.data(), biases_.values.data()};
    const std::int32_t* const groups = &group_of_[columns.begin - tile_.columns().begin];
    return decoders_.rescale_each(values, columns.size(), groups, affine);
  }
  for_each_group_run(columns,
                     [&](std::size_t at, std::size_t groups, std::size_t length, Affine affine) {
                       decoders_.rescale(values + (at - columns.begin), groups, length, affine);
                     });
}

bool TileDecoder::can_look_up(Range columns) const noexcept {
  return nibble_levels_ && round_.dst_size() == 2 && group_of_.empty() &&
         (columns.begin | columns.end | scales_.part->across.weights) % nibble_run == 0;
}

/// A group of nibbles has only sixteen distinct weights, so those are computed and rounded once,
/// and then looked up.
void TileDecoder::look_up(StackedRow row, Range columns, std::byte* dst) const {
  constexpr std::size_t most_groups = weights_at_once / 16;
  alignas(kernels::cache_line) std::array<float, weights_at_once> weights;
  alignas(kernels::cache_line) std::array<std::byte, 2 * weights_at_once> tables;
  const Part& codes = encoding_.codes();
  const std::byte* src =
      cells(codes, codes.first_row(row)) + (columns.begin - tile_.columns().begin) / 2;

  for_each_group_run(
      columns, [&](std::size_t /*at*/, std::size_t groups, std::size_t length, Affine affine) {
        for (std::size_t done = 0; done < groups; done += most_groups) {
          const std::size_t count = std::min(most_groups, groups - done);
          decoders_.tabulate(weights.data(), count, *nibble_levels_, affine + done);
          round_(tables.data(), std::as_bytes(std::span(weights)).data(), as_signed(16 * count),
                 Store::Cached);
          decoders_.look_up(dst, src, count, length, tables.data(), store_);
          src += count * length / 2;
          dst += count * length * 2;
        }
      });
}

void TileDecoder::decode(std::size_t row, Range columns, std::byte* dst) {
  const StackedRow stacked(row, matrix_rows_);
  if (scales_.part) prepare(stacked);
  if (can_look_up(columns)) return look_up(stacked, columns, dst);

  const Part& codes = encoding_.codes();
  const std::size_t first_cell = tile_.window(codes).columns.begin;
  alignas(kernels::cache_line) std::array<float, weights_at_once> values;
  for (std::size_t at = tile_.columns().begin; at < columns.end; at += weights_at_once) {
    const Range blocks = Range{at, at + weights_at_once} & tile_.columns();
    const Range wanted = blocks & columns;
    if (wanted.empty()) continue;
    unpack(codes, stacked, codes.across.first_cell(at) - first_cell, blocks.size(), values.data());
    float* const first = &values[wanted.begin - at];
    if (scales_.part) rescale(wanted, first);
    round_(dst, reinterpret_cast<const std::byte*>(first), as_signed(wanted.size()), store_);
    dst += as_signed(wanted.size()) * round_.dst_size();
  }
}

}  // namespace ferry::encodings
