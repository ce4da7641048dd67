#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "kernels/portable/narrow_floats.hpp"

/// The layouts of GGUF's blocks. Each is described once, for all decoders: `run<Codes>(block, i)`
/// gives the codes and the scale of the weights that start at index `i`. A GPU thread takes one
/// weight, with `Codes` an `unsigned`. The CPU takes sixteen, with `Codes` a vector of bytes and
/// `i` a multiple of 16.
///
/// The comment on a type lists the fields of its block, in order. A *unit* is an f16 by which small
/// integer scales or minimums are multiplied.
namespace ferry::gguf {

using Byte = std::uint8_t;

/// Weights that share a scale. A weight is `scale * level + offset`. The level is the code as a
/// signed byte, or `levels()[code]` if the type has that table. Only the sum can round, so a fused
/// multiply-add gives the same result.
template <class Codes>
struct Run {
  Codes codes;
  float scale;
  float offset = -0.0F;  ///< Adding -0 changes nothing, not even the sign of a zero.
};

template <class Codes>
constexpr Codes bytes_at(const Byte* bytes) noexcept {
  if constexpr (std::is_integral_v<Codes>) {
    return *bytes;
  } else {
    Codes codes;
    std::memcpy(&codes, bytes, sizeof codes);
    return codes;
  }
}

/// Extracts the `Bits`-bit field number `index` from each byte, starting at `bytes`.
template <class Codes, unsigned Bits>
constexpr Codes field(const Byte* bytes, unsigned index) noexcept {
  return (bytes_at<Codes>(bytes) >> (index * Bits)) & ((1U << Bits) - 1);
}

/// The codes from weight `i` on, where each run of `Width` bytes holds `Width` weights in its
/// lowest fields, the next `Width` weights in its next fields, and so on.
template <class Codes, unsigned Bits, unsigned Width>
constexpr Codes planes(const Byte* bytes, unsigned i) noexcept {
  constexpr unsigned fields = 8 / Bits;
  return field<Codes, Bits>(bytes + (i / (fields * Width) * Width + i % Width), i / Width % fields);
}

/// Gathers `code_of(i)`, `code_of(i + 1)` and so on, for layouts that have no vector form.
template <class Codes, class Function>
constexpr Codes one_by_one(unsigned i, Function code_of) noexcept {
  if constexpr (std::is_integral_v<Codes>) {
    return code_of(i);
  } else {
    Codes codes{};
    for (unsigned lane = 0; lane < sizeof codes; ++lane) {
      codes[lane] = static_cast<Byte>(code_of(i + lane));
    }
    return codes;
  }
}

/// The bits from number `i` on, one for each code. Bit 0 is the lowest of the first byte.
template <class Codes>
constexpr Codes single_bits(const Byte* bytes, unsigned i) noexcept {
  if constexpr (std::is_integral_v<Codes>) {
    return field<Codes, 1>(bytes + i / 8, i % 8);
  } else {
    const auto spread = [](std::uint64_t byte) {
      return (byte * 0x0101'0101'0101'0101 & 0x8040'2010'0804'0201) + 0x7F7F'7F7F'7F7F'7F7F;
    };
    return std::bit_cast<Codes>(std::array{spread(bytes[i / 8]), spread(bytes[i / 8 + 1])}) >> 7U;
  }
}

constexpr float half_at(const Byte* bytes) noexcept {
  return kernels::portable::decode<DType::F16>(
      static_cast<std::uint16_t>(bytes[0] | bytes[1] << 8U));
}

/// `scale` times a small number, given as the low byte of its two's complement.
constexpr float times(float scale, unsigned factor) noexcept {
  return scale * static_cast<float>(static_cast<std::int8_t>(factor));
}

template <std::uint32_t Id, unsigned Weights, unsigned Bytes>
struct Block {
  static constexpr std::uint32_t id = Id;
  static constexpr unsigned weights = Weights;
  static constexpr unsigned bytes = Bytes;
};

using Levels = std::array<std::int8_t, 16>;

/// Twice the values of E2M1, which makes them integers.
struct DoubledE2M1 {
  static constexpr Levels levels() noexcept {
    return {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
  }
};

struct NonLinearLevels {
  static constexpr Levels levels() noexcept {
    return {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
  }
};

// NOLINTBEGIN(readability-identifier-naming, misc-multiple-inheritance): the format's own names

/// A scale, and a bit for each weight's sign.
struct Q1_0 : Block<41, 128, 18> {
  template <class Codes>
  static constexpr Run<Codes> run(const Byte* block, unsigned i) noexcept {
    return {(single_bits<Codes>(block + 2, i) << 1U) - 1, half_at(block)};
  }
};

/// A scale, and 2-bit codes with four consecutive weights in each byte.
struct Q2_0 : Block<42, 64, 18> {
  template <class Codes>
  static constexpr Run<Codes> run(const Byte* block, unsigned i) noexcept {
    const auto code = [block](unsigned j) { return field<unsigned, 2>(block + 2 + j / 4, j % 4); };
    return {one_by_one<Codes>(i, code) - 1, half_at(block)};
  }
};

/// A scale and nibbles.
struct Q4_0 : Block<2, 32, 18> {
  template <class Codes>
  static constexpr Run<Codes> run(const Byte* block, unsigned i) noexcept {
    return {planes<Codes, 4, 16>(block + 2, i) - 8, half_at(block)};
  }
};

/// A scale, a minimum and nibbles.
struct Q4_1 : Block<3, 32, 20> {
  template <class Codes>
  static constexpr Run<Codes> run(const Byte* block, unsigned i) noexcept {
    return {planes<Codes, 4, 16>(block + 4, i), half_at(block), half_at(block + 2)};
  }
};

/// A scale, fifth bits and nibbles.
struct Q5_0 : Block<6, 32, 22> {
  template <class Codes>
  static constexpr Run<Codes> run(const Byte* block, unsigned i) noexcept {
    const auto high = single_bits<Codes>(block + 2, i);
    return {(planes<Codes, 4, 16>(block + 6, i) | high << 4U) - 16, half_at(block)};
  }
};

/// A scale, a minimum, fifth bits and nibbles.
struct Q5_1 : Block<7, 32, 24> {
  template <class Codes>
  static constexpr Run<Codes> run(const Byte* block, unsigned i) noexcept {
    const auto high = single_bits<Codes>(block + 4, i);
    return {planes<Codes, 4, 16>(block + 8, i) | high << 4U, half_at(block), half_at(block + 2)};
  }
};

/// A scale and bytes.
struct Q8_0 : Block<8, 32, 34> {
  template <class Codes>
  static constexpr Run<Codes> run(const Byte* block, unsigned i) noexcept {
    return {bytes_at<Codes>(block + 2 + i), half_at(block)};
  }
};

/// A scale, a sum that only dot products use, and bytes.
struct Q8_1 : Block<9, 32, 36> {
  template <class Codes>
  static constexpr Run<Codes> run(const Byte* block, unsigned i) noexcept {
    return {bytes_at<Codes>(block + 4 + i), half_at(block)};
  }
};

/// A scale nibble and a minimum nibble for each 16 weights, 2-bit codes, and two units.
struct Q2_K : Block<10, 256, 84> {
  template <class Codes>
  static constexpr Run<Codes> run(const Byte* block, unsigned i) noexcept {
    const unsigned both = block[i / 16];
    return {planes<Codes, 2, 32>(block + 16, i), times(half_at(block + 80), both & 15U),
            -times(half_at(block + 82), both >> 4U)};
  }
};

/// The codes' third bits, their low two bits, a 6-bit scale for each 16 weights, and a unit.
struct Q3_K : Block<11, 256, 110> {
  template <class Codes>
  static constexpr Run<Codes> run(const Byte* block, unsigned i) noexcept {
    const unsigned scale = planes<unsigned, 4, 8>(block + 96, i / 16) |
                           planes<unsigned, 2, 4>(block + 104, i / 16) << 4U;
    return {(planes<Codes, 2, 32>(block + 32, i) | planes<Codes, 1, 32>(block, i) << 2U) - 4,
            times(half_at(block + 108), scale - 32)};
  }
};

/// Q4_K and Q5_K start with two units, then a 6-bit scale and minimum for each 32 weights. The
/// first four scales and minimums have a byte each. The last four have a nibble each, and take
/// their top two bits from the top of those bytes.
template <class Codes>
constexpr Run<Codes> with_six_bit_scales(Codes codes, const Byte* block, unsigned group) noexcept {
  const Byte* const column = block + 4 + group % 4;
  const auto six_bits = [&](unsigned which) {
    const unsigned first = column[which == 0 ? 0 : 4];
    return group < 4 ? first & 63U : field<unsigned, 4>(column + 8, which) | (first >> 6U) << 4U;
  };
  return {codes, times(half_at(block), six_bits(0)), -times(half_at(block + 2), six_bits(1))};
}

struct Q4_K : Block<12, 256, 144> {
  template <class Codes>
  static constexpr Run<Codes> run(const Byte* block, unsigned i) noexcept {
    return with_six_bit_scales(planes<Codes, 4, 32>(block + 16, i), block, i / 32);
  }
};

struct Q5_K : Block<13, 256, 176> {
  template <class Codes>
  static constexpr Run<Codes> run(const Byte* block, unsigned i) noexcept {
    const auto high = planes<Codes, 1, 32>(block + 16, i);
    return with_six_bit_scales(planes<Codes, 4, 32>(block + 48, i) | high << 4U, block, i / 32);
  }
};

/// The codes' low nibbles, their top two bits, a signed scale for each 16 weights, and a unit.
struct Q6_K : Block<14, 256, 210> {
  template <class Codes>
  static constexpr Run<Codes> run(const Byte* block, unsigned i) noexcept {
    return {(planes<Codes, 4, 64>(block, i) | planes<Codes, 2, 32>(block + 128, i) << 4U) - 32,
            times(half_at(block + 208), block[192 + i / 16])};
  }
};

/// A scale in f32, bytes, and sums that only dot products use.
struct Q8_K : Block<15, 256, 292> {
  template <class Codes>
  static constexpr Run<Codes> run(const Byte* block, unsigned i) noexcept {
    return {bytes_at<Codes>(block + 4 + i),
            std::bit_cast<float>(std::array{block[0], block[1], block[2], block[3]})};
  }
};

struct IQ4_NL : Block<20, 32, 18>, NonLinearLevels {
  template <class Codes>
  static constexpr Run<Codes> run(const Byte* block, unsigned i) noexcept {
    return {planes<Codes, 4, 16>(block + 2, i), half_at(block)};
  }
};

/// A unit, the top bits and then the nibbles of a scale for each 32 weights, and nibbles.
struct IQ4_XS : Block<23, 256, 136>, NonLinearLevels {
  template <class Codes>
  static constexpr Run<Codes> run(const Byte* block, unsigned i) noexcept {
    const unsigned scale =
        planes<unsigned, 4, 1>(block + 4, i / 32) | planes<unsigned, 2, 1>(block + 2, i / 32) << 4U;
    return {planes<Codes, 4, 16>(block + 8, i), times(half_at(block), scale - 32)};
  }
};

/// Each byte is a fraction whose digits in base 3 are weights: five each in planes of 32 and of 16
/// bytes, and four each in a plane of 4. The scale comes last.
struct TQ1_0 : Block<34, 256, 54> {
  template <class Codes>
  static constexpr Run<Codes> run(const Byte* block, unsigned i) noexcept {
    const auto digit = [block](unsigned j) {
      const unsigned start = (j < 160 ? 0U : 160U) + (j < 240 ? 0U : 80U);
      const unsigned shift = (j < 160 ? 5U : 4U) - (j < 240 ? 0U : 2U);
      constexpr std::uint64_t powers_of_three = 0x51'1B'09'03'01;
      const auto power = static_cast<unsigned>(powers_of_three >> (8 * ((j - start) >> shift)));
      return (block[start / 5 + (j & ((1U << shift) - 1))] * power & 255U) * 3 >> 8U;
    };
    return {one_by_one<Codes>(i, digit) - 1, half_at(block + 52)};
  }
};

struct TQ2_0 : Block<35, 256, 66> {
  template <class Codes>
  static constexpr Run<Codes> run(const Byte* block, unsigned i) noexcept {
    return {planes<Codes, 2, 32>(block, i) - 1, half_at(block + 64)};
  }
};

/// An E8M0 scale, in which 255 is a number and not NaN, and nibbles.
struct MXFP4 : Block<39, 32, 17>, DoubledE2M1 {
  template <class Codes>
  static constexpr Run<Codes> run(const Byte* block, unsigned i) noexcept {
    const float halved =
        block[0] == 0 ? 0x1p-128F
                      : kernels::portable::decode<DType::F8E8M0>(static_cast<Byte>(block[0] - 1));
    return {planes<Codes, 4, 16>(block + 1, i), halved};
  }
};

/// An E4M3 scale for each 16 weights, and nibbles. A scale's top bit is not a sign. The code for
/// NaN means 0 if that bit is clear, and 480 if it is set.
struct NVFP4 : Block<40, 64, 36>, DoubledE2M1 {
  template <class Codes>
  static constexpr Run<Codes> run(const Byte* block, unsigned i) noexcept {
    const unsigned code = block[i / 16];
    float scale = kernels::portable::decode<DType::F8E4M3>(static_cast<Byte>(code & 0x7FU));
    if ((code & 0x7FU) == 0x7F) scale = code == 0x7F ? 0.0F : 480.0F;
    const auto nibble = [block](unsigned j) { return planes<unsigned, 4, 8>(block + 4, j); };
    return {one_by_one<Codes>(i, nibble), scale / 2};
  }
};

// NOLINTEND(readability-identifier-naming, misc-multiple-inheritance)

/// Calls `visit` with a value of each type that is described here.
template <class Visit>
constexpr void for_each_type(Visit visit) {
  const auto each = [&](auto... types) { (visit(types), ...); };
  each(Q1_0{}, Q2_0{}, Q4_0{}, Q4_1{}, Q5_0{}, Q5_1{}, Q8_0{}, Q8_1{}, Q2_K{}, Q3_K{}, Q4_K{},
       Q5_K{}, Q6_K{}, Q8_K{}, IQ4_NL{}, IQ4_XS{}, TQ1_0{}, TQ2_0{}, MXFP4{}, NVFP4{});
}

template <class Type>
concept HasLevels = requires { Type::levels(); };

template <class Type>
constexpr float weight_of(unsigned code, float scale, float offset) noexcept {
  if constexpr (HasLevels<Type>) code = static_cast<Byte>(Type::levels()[code]);
  return times(scale, code) + offset;
}

}  // namespace ferry::gguf
