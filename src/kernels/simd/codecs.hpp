#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <limits>

#include "kernels/float_format.hpp"
#include "kernels/simd/lanes.hpp"

HWY_BEFORE_NAMESPACE();
/// A codec describes a dtype. `decode` reads one element for each lane as f32, and `encode` leaves
/// each lane's code in its low bits. They mirror portable/narrow_floats.hpp.
namespace ferry::kernels::simd::inline HWY_NAMESPACE {

HWY_INLINE Words bits_of(Floats value) noexcept { return as<std::uint32_t>(value); }
HWY_INLINE Floats float_of(Words bits) noexcept { return as<float>(bits); }

/// Returns `a < b` for lanes whose top bit is clear. x86 compares signed lanes in one instruction,
/// and unsigned lanes in three.
template <class V>
HWY_INLINE auto below(V a, V b) noexcept {
  using Signed = hwy::MakeSigned<hn::TFromV<V>>;
  return hn::RebindMask(hn::DFromV<V>(), hn::Lt(as<Signed>(a), as<Signed>(b)));
}

template <int Count>
HWY_INLINE Words shift_to_even(Words bits) noexcept {
  const Words odd = hn::And(hn::ShiftRight<Count>(bits), splat(1U));
  return hn::ShiftRight<Count>(hn::Add(hn::Add(bits, splat((1U << (Count - 1)) - 1)), odd));
}

struct BoolCodec {
  static constexpr DType dtype = DType::Bool;
  static constexpr std::size_t size = 1;

  static HWY_INLINE Words words(const std::byte* src) noexcept {
    return hn::Min(load_words<std::uint8_t>(src), splat(1U));
  }
  static HWY_INLINE Floats decode(const std::byte* src) noexcept {
    return hn::ConvertTo(Tag<float>(), as<std::int32_t>(words(src)));
  }
  static HWY_INLINE Words encode(Floats value) noexcept {
    return hn::Min(bits_of(hn::Abs(value)), splat(1U));
  }
};

/// Clamps floats to the range of `Integer`, and turns NaN into zero. Highway's conversions already
/// saturate for integers as wide as their floats, so those are not clamped.
template <class Integer, class V>
HWY_INLINE V clamp_for(V value) noexcept {
  using Float = hn::TFromV<V>;
  using Limits = std::numeric_limits<Integer>;
  value = hn::IfThenElseZero(hn::Eq(value, value), value);
  if constexpr (sizeof(Integer) < sizeof(Float)) {
    value = hn::Min(hn::Max(value, splat(Float{Limits::min()})), splat(Float{Limits::max()}));
  }
  return value;
}

#if HWY_ARCH_X86
// Highway's versions of these functions do extra work to give other results for NaN and for values
// that do not fit.
// NOLINTBEGIN(portability-simd-intrinsics)
namespace x86 {
#if HWY_TARGET <= HWY_AVX3
#define FERRY_INTRINSIC(name) _mm512_##name
#else
#define FERRY_INTRINSIC(name) _mm256_##name
#endif

/// Rounds towards zero. NaN and values that do not fit become 0x80000000.
HWY_INLINE Words truncate(Floats value) noexcept {
  return {FERRY_INTRINSIC(cvttps_epi32)(value.raw)};
}
HWY_INLINE Words truncate(const Doubles& values) noexcept {
  using Half = hn::Vec<hn::Half<Tag<std::uint32_t>>>;
  return hn::Combine(Tag<std::uint32_t>(), Half{FERRY_INTRINSIC(cvttpd_epi32)(values.high.raw)},
                     Half{FERRY_INTRINSIC(cvttpd_epi32)(values.low.raw)});
}

/// The order of the operands lets NaN through.
HWY_INLINE Floats clamp(Floats value, float least, float most) noexcept {
  return {FERRY_INTRINSIC(min_ps)(splat(most).raw,
                                  FERRY_INTRINSIC(max_ps)(splat(least).raw, value.raw))};
}
HWY_INLINE Vector<double> clamp(Vector<double> value, double least, double most) noexcept {
  return {FERRY_INTRINSIC(min_pd)(splat(most).raw,
                                  FERRY_INTRINSIC(max_pd)(splat(least).raw, value.raw))};
}

#undef FERRY_INTRINSIC
}  // namespace x86
// NOLINTEND(portability-simd-intrinsics)
#endif

/// Rounds towards zero and saturates, with NaN as zero. Only the low bits that `Integer` has are
/// meaningful.
template <class Integer>
HWY_INLINE Words truncate(Floats value) noexcept {
#if HWY_ARCH_X86
  // Fixing x86's results for NaN and overflow afterwards takes half as long as avoiding them.
  if constexpr (sizeof(Integer) < sizeof(float)) {
    using Limits = std::numeric_limits<Integer>;
    return x86::truncate(x86::clamp(value, Limits::min(), Limits::max()));
  } else {
    constexpr Tag<std::uint32_t> words;
    const auto too_large = hn::RebindMask(words, hn::Ge(value, splat(0x1p31F)));
    const Words saturated = hn::Xor(x86::truncate(value), hn::VecFromMask(words, too_large));
    return hn::IfThenElseZero(hn::RebindMask(words, hn::Eq(value, value)), saturated);
  }
#else
  return as<std::uint32_t>(hn::ConvertTo(Tag<std::int32_t>(), clamp_for<Integer>(value)));
#endif
}

template <class Integer>
HWY_INLINE Words truncate(const Doubles& values) noexcept {
#if HWY_ARCH_X86
  using Limits = std::numeric_limits<Integer>;
  const auto clamp = [](Vector<double> value) HWY_ATTR {
    // NaN becomes 0x80000000, whose low bits are already right for a narrower integer.
    if constexpr (sizeof(Integer) == 4) value = hn::IfThenElseZero(hn::Eq(value, value), value);
    return x86::clamp(value, Limits::min(), Limits::max());
  };
  return x86::truncate(Doubles{clamp(values.low), clamp(values.high)});
#else
  constexpr hn::Half<Tag<std::int32_t>> half;
  return as<std::uint32_t>(hn::Combine(Tag<std::int32_t>(),
                                       hn::DemoteTo(half, clamp_for<Integer>(values.high)),
                                       hn::DemoteTo(half, clamp_for<Integer>(values.low))));
#endif
}

/// For an integer type that does not fit in i32, only `words` may be used.
template <class Integer>
struct IntegerCodec {
  static constexpr DType dtype = dtype_of<Integer>;
  static constexpr std::size_t size = sizeof(Integer);

  static HWY_INLINE Words words(const std::byte* src) noexcept { return load_words<Integer>(src); }
  /// Loads a whole vector of 16-bit integers in one step, where `words` would take three.
  static HWY_INLINE auto shorts(const std::byte* src) noexcept
    requires(size == 1)
  {
    constexpr Tag<std::int16_t> tag;
    return hn::PromoteTo(tag, load(hn::Rebind<Integer, Tag<std::int16_t>>(), src));
  }
  static HWY_INLINE Floats decode(const std::byte* src) noexcept {
    return hn::ConvertTo(Tag<float>(), as<std::int32_t>(words(src)));
  }
  static HWY_INLINE Words encode(Floats value) noexcept { return truncate<Integer>(value); }
  static HWY_INLINE Words encode(const Doubles& values) noexcept {
    return truncate<Integer>(values);
  }
};

struct F32Codec {
  static constexpr DType dtype = DType::F32;
  static constexpr std::size_t size = 4;

  static HWY_INLINE Floats decode(const std::byte* src) noexcept { return load(Tag<float>(), src); }
  static HWY_INLINE Words encode(Floats value) noexcept { return bits_of(value); }
};

/// Rounds to odd: clears the `Count` low bits, and sets the next bit if any of them was set.
/// Rounding the result to nearest, two or more bits further up, gives what rounding the original
/// would have.
template <int Count, class V>
HWY_INLINE V round_to_odd(V bits) noexcept {
  using Lane = hn::TFromV<V>;
  const V low = splat(static_cast<Lane>((Lane{1} << Count) - 1));
  return hn::AndNot(low, hn::Or(bits, hn::Add(hn::And(bits, low), low)));
}

/// Applies `round_to_odd` to integers that a float with `Digits` digits could not hold, and leaves
/// the others as they are.
template <int Count, int Digits, class V>
HWY_INLINE V round_large_to_odd(V value) noexcept {
  using Lane = hn::TFromV<V>;
  const V excess = hn::ShiftRight<Digits + 1>(hn::Add(value, splat(Lane{1} << Digits)));
  return hn::IfThenElse(hn::Eq(excess, splat(Lane{0})), value, round_to_odd<Count>(value));
}

HWY_INLINE Floats demote(const Doubles& values) noexcept {
  constexpr hn::Half<Tag<float>> half;
  return hn::Combine(Tag<float>(), hn::DemoteTo(half, values.high), hn::DemoteTo(half, values.low));
}

/// Converts to f32 as `KernelSet::to_odd` requires. It keeps 13 bits of mantissa. That is three
/// more than f16 has, and few enough for f32's subnormals to hold whatever bf16 would not round to
/// zero.
HWY_INLINE Floats demote_to_odd(const Doubles& values) noexcept {
  constexpr int dropped = 52 - 13;
  return demote({as<double>(round_to_odd<dropped>(as<std::uint64_t>(values.low))),
                 as<double>(round_to_odd<dropped>(as<std::uint64_t>(values.high)))});
}

/// `decode` rounds, so it serves only a cast to f32.
struct F64Codec {
  static constexpr DType dtype = DType::F64;
  static constexpr std::size_t size = 8;

  static HWY_INLINE Floats decode(const std::byte* src) noexcept {
    return demote(load_doubles(src));
  }
};

/// Reads i64 as floats. `decode` rounds, so it serves only a cast to f32.
struct I64Codec {
  static constexpr DType dtype = DType::I64;
  static constexpr std::size_t size = 8;

  static HWY_INLINE Floats decode(const std::byte* src) noexcept {
    return demote(odd_doubles(src));
  }

  static HWY_INLINE Doubles odd_doubles(const std::byte* src) noexcept {
    const auto convert = [](const std::byte* from) HWY_ATTR {
      const auto odd = round_large_to_odd<11, 53>(load(Tag<std::uint64_t>(), from));
      return hn::ConvertTo(Tag<double>(), as<std::int64_t>(odd));
    };
    return {convert(src), convert(src + vector_bytes)};
  }
};

/// The three `Odd` codecs are sources for floats that are narrower than f32: see
/// `KernelSet::to_odd`.
struct OddF64Codec : F64Codec {
  static HWY_INLINE Floats decode(const std::byte* src) noexcept {
    return demote_to_odd(load_doubles(src));
  }
};

struct OddI64Codec : I64Codec {
  static HWY_INLINE Floats decode(const std::byte* src) noexcept {
    return demote_to_odd(odd_doubles(src));
  }
};

struct OddI32Codec : IntegerCodec<std::int32_t> {
  static HWY_INLINE Floats decode(const std::byte* src) noexcept {
    return hn::ConvertTo(Tag<float>(), as<std::int32_t>(round_large_to_odd<8, 24>(words(src))));
  }
};

/// The processor converts f16 itself, half a vector at a time.
struct F16Codec {
  static constexpr DType dtype = DType::F16;
  static constexpr std::size_t size = 2;
  using Halves = hn::Rebind<hwy::float16_t, Tag<float>>;

  static HWY_INLINE Floats decode(const std::byte* src) noexcept {
    return hn::PromoteTo(Tag<float>(), load(Halves(), src));
  }
  static HWY_INLINE auto encode_half(Floats value) noexcept {
    return hn::BitCast(hn::Half<Tag<std::uint8_t>>(), hn::DemoteTo(Halves(), value));
  }
};

/// Highway's own conversion to bf16 truncates in older releases.
struct Bf16Codec {
  static constexpr DType dtype = DType::BF16;
  static constexpr std::size_t size = 2;

  static HWY_INLINE Floats decode(const std::byte* src) noexcept {
    return float_of(hn::ShiftLeft<16>(load_words<std::uint16_t>(src)));
  }
  static HWY_INLINE Words encode(Floats value) noexcept {
    const auto is_nan = hn::RebindMask(Tag<std::uint32_t>(), hn::IsNaN(value));
    return hn::IfThenElse(is_nan, splat(f32::quiet_nan >> 16U), shift_to_even<16>(bits_of(value)));
  }
};

/// Returns the first eight multiples of a format's least value, as bf16.
consteval std::array<std::uint16_t, 8> list_subnormals(FloatFormat format) {
  std::array<std::uint16_t, 8> codes{};
  for (std::size_t i = 0; i < codes.size(); ++i) {
    const float value = static_cast<float>(i) * std::bit_cast<float>(format.least_subnormal());
    codes[i] = static_cast<std::uint16_t>(std::bit_cast<std::uint32_t>(value) >> 16U);
  }
  return codes;
}

template <DType Type>
struct Float8Codec {
  static constexpr DType dtype = Type;
  static constexpr std::size_t size = 1;
  static constexpr FloatFormat format = format_of(Type);
  static constexpr int dropped_bits = format.dropped_bits();

  static HWY_INLINE Floats decode(const std::byte* src) noexcept {
    const Words code = load_words<std::int8_t>(src);
    const auto magnitude = as<std::int32_t>(hn::And(code, splat(format.sign() - 1)));
    const Floats unit = float_of(splat(format.least_subnormal()));
    return float_of(widen(code, bits_of(hn::Mul(hn::ConvertTo(Tag<float>(), magnitude), unit))));
  }

  /// Decodes a whole vector of bf16, which holds every value exactly, in half the steps of
  /// `decode`.
  static HWY_INLINE Vector<std::uint16_t> decode_to_bf16(const std::byte* src) noexcept {
    constexpr Tag<std::int16_t> shorts;
    alignas(16) static constexpr std::array<std::uint16_t, 8> subnormals = list_subnormals(format);
    const auto code = as<std::uint16_t>(
        hn::PromoteTo(shorts, load(hn::Rebind<std::int8_t, Tag<std::int16_t>>(), src)));
    const auto entry =
        hn::Mul(hn::And(code, splat<std::uint16_t>(7)), splat<std::uint16_t>(0x0202));
    return widen(code, hn::TableLookupBytes(hn::LoadDup128(Tag<std::uint16_t>(), subnormals.data()),
                                            hn::Add(entry, splat<std::uint16_t>(0x0100))));
  }

  static HWY_INLINE Words encode(Floats value) noexcept {
    const Words magnitude = bits_of(hn::Abs(value));
    const Words rounder = splat(format.subnormal_rounder());
    const Words subnormal = hn::Sub(bits_of(hn::Add(hn::Abs(value), float_of(rounder))), rounder);
    const Words normal = shift_to_even<dropped_bits>(hn::Sub(magnitude, splat(format.rebias())));
    Words code = hn::IfThenElse(below(magnitude, splat(format.least_normal())), subnormal, normal);
    code = hn::Min(code, splat(format.overflow));
    if constexpr (format.overflow != format.nan) {
      code = hn::IfThenElse(below(splat(f32::infinity), magnitude), splat(format.nan), code);
    }
    const Words with_sign =
        hn::OrAnd(code, hn::ShiftRight<24>(bits_of(value)), splat(format.sign()));
    return format.has_negative_zero() ? with_sign
                                      : hn::IfThenZeroElse(hn::Eq(code, splat(0U)), with_sign);
  }

 private:
  /// Returns as many of f32's top bits as a lane holds. `code` has the sign-extended codes, and
  /// `subnormal` has the bits that each magnitude would get if it were subnormal.
  template <class V>
  static HWY_INLINE V widen(V code, V subnormal) noexcept {
    using Lane = hn::TFromV<V>;
    constexpr int absent = 32 - 8 * sizeof(Lane);
    constexpr auto top = [](std::uint32_t bits) { return static_cast<Lane>(bits >> absent); };
    // An exponent of all ones gives NaN unless the mantissa is zero. Among the special codes, only
    // infinity and the NaN that replaces -0 have a zero mantissa.
    constexpr Lane special = top(format.has_infinity() ? f32::infinity : f32::quiet_nan);

    const V magnitude = hn::And(code, splat(Lane{format.sign() - 1}));
    const V normal =
        hn::Add(hn::ShiftLeft<dropped_bits - absent>(magnitude), splat(top(format.rebias())));
    const V finite =
        hn::IfThenElse(below(normal, splat(top(format.least_normal()))), subnormal, normal);
    const auto is_special = format.has_negative_zero()
                                ? below(splat(Lane{format.largest}), magnitude)
                                : hn::Eq(code, splat(static_cast<Lane>(-format.nan)));
    const V bits = hn::Or(finite, hn::IfThenElseZero(is_special, splat(special)));
    return hn::OrAnd(bits, code, splat(top(f32::sign)));
  }
};

struct E8M0Codec {
  static constexpr DType dtype = DType::F8E8M0;
  static constexpr std::size_t size = 1;

  static HWY_INLINE Floats decode(const std::byte* src) noexcept {
    const Words code = load_words<std::uint8_t>(src);
    const Words bits = hn::Max(hn::ShiftLeft<f32::mantissa_bits>(code), splat(e8m0::least));
    return float_of(hn::IfThenElse(hn::Eq(code, splat(e8m0::nan)), splat(f32::quiet_nan), bits));
  }
  static HWY_INLINE Words encode(Floats value) noexcept {
    const Words magnitude = bits_of(hn::Abs(value));
    const Words half = splat(1U << (f32::mantissa_bits - 1));
    const Words code = hn::ShiftRight<f32::mantissa_bits>(hn::Add(magnitude, half));
    return hn::IfThenZeroElse(below(magnitude, splat(e8m0::first_tie)),
                              hn::Min(code, splat(e8m0::nan)));
  }
};

}  // namespace ferry::kernels::simd::inline HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
