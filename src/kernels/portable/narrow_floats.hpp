#pragma once

#include <algorithm>
#include <bit>
#include <concepts>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "kernels/float_format.hpp"

/// Converts one value to and from the floating types that C++ lacks. Everything is `constexpr`, so
/// that a device's compiler can use it too.
namespace ferry::kernels::portable {

template <DType Type>
using Code =
    std::conditional_t<Type == DType::F16 || Type == DType::BF16, std::uint16_t, std::uint8_t>;

constexpr std::uint32_t bits_of(float value) noexcept {
  return std::bit_cast<std::uint32_t>(value);
}
constexpr float float_of(std::uint32_t bits) noexcept { return std::bit_cast<float>(bits); }

constexpr double magnitude_of(double value) noexcept {
  return std::bit_cast<double>(std::bit_cast<std::uint64_t>(value) & ~(std::uint64_t{1} << 63U));
}

/// Drops `count` low bits, rounding to nearest with ties to even.
constexpr std::uint32_t shift_to_even(std::uint32_t bits, std::uint32_t count) noexcept {
  return (bits + (1U << (count - 1)) - 1 + ((bits >> count) & 1U)) >> count;
}

template <DType Type>
constexpr float decode(Code<Type> code) noexcept {
  constexpr FloatFormat format = format_of(Type);
  const std::uint32_t magnitude = code & (format.sign() - 1);
  std::uint32_t bits = (magnitude << format.dropped_bits()) + format.rebias();
  if (bits < format.least_normal()) {
    bits = bits_of(static_cast<float>(magnitude) * float_of(format.least_subnormal()));
  }
  if (magnitude > format.largest || code == format.nan) bits = f32::quiet_nan;
  if (format.has_infinity() && magnitude == format.overflow) bits = f32::infinity;
  return float_of(bits | (code & format.sign()) << (32 - format.bits));
}

template <DType Type>
constexpr Code<Type> encode(float value) noexcept {
  constexpr FloatFormat format = format_of(Type);
  const std::uint32_t magnitude = bits_of(value) & ~f32::sign;
  std::uint32_t code = shift_to_even(magnitude - format.rebias(), format.dropped_bits());
  if (magnitude < format.least_normal()) {
    constexpr std::uint32_t rounder = format.subnormal_rounder();
    code = bits_of(float_of(magnitude) + float_of(rounder)) - rounder;
  }
  code = magnitude > f32::infinity ? format.nan : std::min(code, format.overflow);
  if (format.has_negative_zero() || code != 0) {
    code |= (bits_of(value) & f32::sign) >> (32 - format.bits);
  }
  return static_cast<Code<Type>>(code);
}

template <>
constexpr float decode<DType::BF16>(std::uint16_t code) noexcept {
  return float_of(std::uint32_t{code} << 16U);
}

template <>
constexpr std::uint16_t encode<DType::BF16>(float value) noexcept {
  const std::uint32_t bits = bits_of(value);
  const bool nan = (bits & ~f32::sign) > f32::infinity;
  return static_cast<std::uint16_t>(nan ? (bits | f32::quiet_nan) >> 16U : shift_to_even(bits, 16));
}

template <>
constexpr float decode<DType::F8E8M0>(std::uint8_t code) noexcept {
  const std::uint32_t bits = code == 0 ? e8m0::least : std::uint32_t{code} << f32::mantissa_bits;
  return float_of(code == e8m0::nan ? f32::quiet_nan : bits);
}

/// e8m0 has no mantissa to make even, so ties round up.
template <>
constexpr std::uint8_t encode<DType::F8E8M0>(float value) noexcept {
  const std::uint32_t magnitude = bits_of(value) & ~f32::sign;
  const std::uint32_t code = (magnitude + (1U << (f32::mantissa_bits - 1))) >> f32::mantissa_bits;
  if (magnitude < e8m0::first_tie) return 0;
  return static_cast<std::uint8_t>(code < e8m0::nan ? code : e8m0::nan);
}

/// Truncates, and sets the last bit if anything was lost.
constexpr float round_to_odd(double value) noexcept {
  const auto nearest = static_cast<float>(value);
  const double given = magnitude_of(value);
  const double rounded = magnitude_of(static_cast<double>(nearest));
  const std::uint32_t truncated = bits_of(nearest) - (rounded > given ? 1 : 0);
  return float_of(truncated | (rounded != given ? 1 : 0));
}

template <std::integral Integer>
constexpr float round_to_odd(Integer value) noexcept {
  if (std::cmp_less(value, 1 << 24) && std::cmp_greater(value, -(1 << 24)))
    return static_cast<float>(value);
  if constexpr (sizeof(Integer) == 8) {
    // If f64 cannot hold the value, its low bits lie far below f32's last place, so they can be
    // folded into one sticky bit.
    constexpr Integer low_bits = 0x7FF;
    constexpr Integer exact = Integer{1} << 53U;
    const bool fits = value < exact && (std::is_unsigned_v<Integer> || value > -exact);
    if (!fits && (value & low_bits) != 0) value = (value & ~low_bits) | (low_bits + 1);
  }
  return round_to_odd(static_cast<double>(value));
}

}  // namespace ferry::kernels::portable
