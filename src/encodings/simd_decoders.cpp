#include <algorithm>
#include <array>
#include <bit>

#include "encodings/decoders.hpp"
#include "encodings/gguf_blocks.hpp"
#include "kernels/simd/lanes.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferry::encodings {
namespace {

using namespace kernels::simd;  // NOLINT(google-build-using-namespace)

using kernels::Store;

constexpr Tag<float> floats;
constexpr hn::Full128<std::uint8_t> sixteen;
using Sixteen = hn::Vec<hn::Full128<std::uint8_t>>;

HWY_INLINE Sixteen load_sixteen(const void* bytes) noexcept {
  return load(sixteen, static_cast<const std::byte*>(bytes));
}

template <class Type>
[[gnu::flatten]] void decode_blocks(const void* __restrict blocks, float* __restrict dst,
                                    std::int64_t weights) {
  const auto* block = static_cast<const gguf::Byte*>(blocks);
  for (const float* const end = dst + weights; dst != end; block += Type::bytes) {
#pragma GCC unroll 16
    for (unsigned i = 0; i < Type::weights; i += sizeof(SixteenCodes)) {
      const auto run = Type::template run<SixteenCodes>(block, i);
      Sixteen levels = load_sixteen(&run.codes);
      if constexpr (gguf::HasLevels<Type>) {
        static constexpr gguf::Levels table = Type::levels();
        levels = hn::TableLookupBytes(load_sixteen(table.data()), levels);
      }
      std::array<std::byte, sizeof(SixteenCodes)> bytes;
      store(bytes.data(), levels);
#pragma GCC unroll 4
      for (std::size_t at = 0; at < bytes.size(); at += lanes, dst += lanes) {
        const Floats level =
            hn::ConvertTo(floats, as<std::int32_t>(load_words<std::int8_t>(&bytes[at])));
        hn::StoreU(hn::MulAdd(level, splat(run.scale), splat(run.offset)), floats, dst);
      }
    }
  }
}

/// A table of sixteen 2-byte elements, split into low and high bytes for byte shuffles.
class NibbleTable {
 public:
  HWY_INLINE explicit NibbleTable(const std::byte* elements) noexcept
      : low_(hn::ConcatEven(sixteen, load_sixteen(elements + 16), load_sixteen(elements))),
        high_(hn::ConcatOdd(sixteen, load_sixteen(elements + 16), load_sixteen(elements))) {}

  /// Writes the table's elements for `nibble_run` nibbles.
  template <Store Kind>
  HWY_INLINE void look_up(std::byte* dst, const std::byte* src) const noexcept {
    const Sixteen even = hn::And(load_sixteen(src), hn::Set(sixteen, 15));
    const Sixteen odd = hn::ShiftRight<4>(load_sixteen(src));
    write<Kind>(dst, hn::InterleaveLower(sixteen, even, odd));
    write<Kind>(dst + 32, hn::InterleaveUpper(sixteen, even, odd));
  }

 private:
  template <Store Kind>
  HWY_INLINE void write(std::byte* dst, Sixteen codes) const noexcept {
    const Sixteen low = hn::TableLookupBytes(low_, codes);
    const Sixteen high = hn::TableLookupBytes(high_, codes);
    store<Kind>(dst, hn::InterleaveLower(sixteen, low, high));
    store<Kind>(dst + 16, hn::InterleaveUpper(sixteen, low, high));
  }

  Sixteen low_;
  Sixteen high_;
};

void nibbles(float* dst, const std::byte* src, std::size_t count,
             const NibbleLevels& levels) noexcept {
  std::array<std::uint16_t, 16> as_bf16;
  for (std::size_t i = 0; i < levels.size(); ++i) {
    as_bf16[i] = static_cast<std::uint16_t>(std::bit_cast<std::uint32_t>(levels[i]) >> 16U);
  }
  const NibbleTable table(reinterpret_cast<const std::byte*>(as_bf16.data()));

  // Lookups and widening are separate passes, since a wide load stalls on recent narrow stores that
  // it overlaps.
  std::array<std::byte, 16 * nibble_run> found;
  while (count >= nibble_run) {
    const std::size_t size = std::min(found.size(), count / nibble_run * nibble_run * 2);
    for (std::size_t at = 0; at < size; at += 2 * nibble_run, src += nibble_run / 2) {
      table.look_up<Store::Cached>(&found[at], src);
    }
    for (std::size_t at = 0; at < size; at += 2 * lanes, dst += lanes) {
      hn::StoreU(as<float>(hn::ShiftLeft<16>(load_words<std::uint16_t>(&found[at]))), floats, dst);
    }
    count -= size / 2;
  }
  if (count > 0) portable_decoders().nibbles(dst, src, count, levels);
}

template <Store Kind>
void look_up_groups(std::byte* dst, const std::byte* src, std::size_t groups, std::size_t size,
                    const std::byte* tables) noexcept {
  for (std::size_t group = 0; group < groups; ++group) {
    const NibbleTable table(tables + 32 * group);
    for (std::size_t i = 0; i < size;
         i += nibble_run, src += nibble_run / 2, dst += 2 * nibble_run) {
      table.look_up<Kind>(dst, src);
    }
  }
}

void look_up(std::byte* dst, const std::byte* src, std::size_t groups, std::size_t size,
             const std::byte* tables, Store kind) noexcept {
  kind == Store::Streaming&& kernels::skew_of(dst) == 0
      ? look_up_groups<Store::Streaming>(dst, src, groups, size, tables)
      : look_up_groups<Store::Cached>(dst, src, groups, size, tables);
}

void word_fields(float* dst, const std::byte* src, std::size_t count, WordField field) noexcept {
  for (; count >= lanes; count -= lanes, src += vector_bytes, dst += lanes) {
    const Words sum = hn::Add(load_words<std::uint32_t>(src), splat(field.addend));
    const Words code =
        hn::And(hn::ShiftRightSame(sum, static_cast<int>(field.shift)), splat(field.mask));
    hn::StoreU(hn::ConvertTo(floats, as<std::int32_t>(code)), floats, dst);
  }
  if (count > 0) portable_decoders().word_fields(dst, src, count, field);
}

/// One group's zero point, scale and bias, each broadcast to every lane.
struct GroupTerms {
  HWY_INLINE GroupTerms(Affine affine, std::size_t group) noexcept
      : zero_point(splat(affine.zero_points[group])),
        scale(splat(affine.scales[group])),
        bias(splat(affine.biases[group])) {}

  HWY_INLINE void apply(float* weights, const float* levels) const noexcept {
    const Floats product = hn::Mul(hn::Sub(hn::LoadU(floats, levels), zero_point), scale);
    hn::StoreU(hn::Add(product, bias), floats, weights);
  }

  Floats zero_point;
  Floats scale;
  Floats bias;
};

void tabulate(float* dst, std::size_t groups, const NibbleLevels& levels, Affine affine) noexcept {
  for (std::size_t group = 0; group < groups; ++group) {
    const GroupTerms terms(affine, group);
    for (std::size_t i = 0; i < levels.size(); i += lanes, dst += lanes) {
      terms.apply(dst, &levels[i]);
    }
  }
}

void rescale(float* values, std::size_t groups, std::size_t size, Affine affine) noexcept {
  for (std::size_t group = 0; group < groups; ++group, values += size) {
    const GroupTerms terms(affine, group);
    std::size_t i = 0;
#pragma GCC unroll 2
    for (; i + lanes <= size; i += lanes) terms.apply(values + i, values + i);
    for (; i < size; ++i) values[i] = affine(values[i], group);
  }
}

}  // namespace

template <>
void add_simd_decoders<vector_bytes>(Decoders& decoders) noexcept {
  gguf::for_each_type([&]<class Type>(Type) { decoders.blocks[Type::id] = decode_blocks<Type>; });
  decoders.nibbles = nibbles;
  decoders.word_fields = word_fields;
  decoders.rescale = rescale;
  decoders.tabulate = tabulate;
  decoders.look_up = look_up;
}

}  // namespace ferry::encodings
HWY_AFTER_NAMESPACE();
