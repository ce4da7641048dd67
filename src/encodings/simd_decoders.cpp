#include <array>
#include <bit>

#include "encodings/decoders.hpp"
#include "encodings/gguf_blocks.hpp"
#include "kernels/simd/lanes.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferry::encodings {
namespace {

using namespace kernels::simd;  // NOLINT(google-build-using-namespace)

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

void nibbles(float* dst, const std::byte* src, std::size_t count,
             const NibbleLevels& levels) noexcept {
  const Sixteen high = load_sixteen(levels.high.data());
  const Sixteen low = load_sixteen(levels.low.data());
  const auto decode_sixteen = [&](Sixteen codes) HWY_ATTR {
    const Sixteen highs = hn::TableLookupBytes(high, codes);
    const Sixteen lows = hn::TableLookupBytes(low, codes);
    std::array<std::byte, 32> bf16;
    if constexpr (lanes == 16) {
      store(bf16.data(), hn::Combine(hn::Twice<decltype(hn::Full128<std::uint8_t>())>(),
                                     hn::InterleaveUpper(sixteen, lows, highs),
                                     hn::InterleaveLower(sixteen, lows, highs)));
    } else {
      store(bf16.data(), hn::InterleaveLower(sixteen, lows, highs));
      store(&bf16[16], hn::InterleaveUpper(sixteen, lows, highs));
    }
#pragma GCC unroll 4
    for (std::size_t at = 0; at < bf16.size(); at += 2 * lanes, dst += lanes) {
      hn::StoreU(as<float>(hn::ShiftLeft<16>(load_words<std::uint16_t>(&bf16[at]))), floats, dst);
    }
  };
  for (; count >= 32; count -= 32, src += 16) {
    const Sixteen even = hn::And(load_sixteen(src), hn::Set(sixteen, 15));
    const Sixteen odd = hn::ShiftRight<4>(load_sixteen(src));
    decode_sixteen(hn::InterleaveLower(sixteen, even, odd));
    decode_sixteen(hn::InterleaveUpper(sixteen, even, odd));
  }
  if (count > 0) portable_decoders().nibbles(dst, src, count, levels);
}

void word_fields(float* dst, const std::byte* src, std::size_t count, unsigned shift,
                 std::uint32_t mask) noexcept {
  for (; count >= lanes; count -= lanes, src += vector_bytes, dst += lanes) {
    const Words shifted =
        hn::ShiftRightSame(load_words<std::uint32_t>(src), static_cast<int>(shift));
    hn::StoreU(hn::ConvertTo(floats, as<std::int32_t>(hn::And(shifted, splat(mask)))), floats, dst);
  }
  if (count > 0) portable_decoders().word_fields(dst, src, count, shift, mask);
}

HWY_INLINE void rescale_vector(float* values, Floats zero_point, Floats scale,
                               Floats bias) noexcept {
  const Floats product = hn::Mul(hn::Sub(hn::LoadU(floats, values), zero_point), scale);
  hn::StoreU(hn::Add(product, bias), floats, values);
}

void rescale(float* values, std::size_t groups, std::size_t size, Affine affine) noexcept {
  for (std::size_t group = 0; group < groups; ++group, values += size) {
    const Floats zero_point = splat(affine.zero_points[group]);
    const Floats scale = splat(affine.scales[group]);
    const Floats bias = splat(affine.biases[group]);
    std::size_t i = 0;
#pragma GCC unroll 2
    for (; i + lanes <= size; i += lanes) rescale_vector(values + i, zero_point, scale, bias);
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
}

}  // namespace ferry::encodings
HWY_AFTER_NAMESPACE();
