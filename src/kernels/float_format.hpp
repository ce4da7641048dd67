#pragma once

#include <cstdint>

#include <ferry/dtype.hpp>

namespace ferry::kernels {

namespace f32 {
inline constexpr std::uint32_t mantissa_bits = 23;
inline constexpr std::uint32_t bias = 127;
inline constexpr std::uint32_t sign = 0x8000'0000;
inline constexpr std::uint32_t infinity = 0x7F80'0000;
inline constexpr std::uint32_t quiet_nan = 0x7FC0'0000;

/// Returns the f32 bits of two to the power of `exponent - offset`.
constexpr std::uint32_t power_of_two(std::uint32_t exponent, std::uint32_t offset) noexcept {
  return (bias + exponent - offset) << mantissa_bits;
}
}  // namespace f32

/// A signed floating type with fewer exponent bits than f32. The codes below omit the sign bit,
/// except that a type with no negative zero uses that bit pattern as its NaN.
struct FloatFormat {
  std::uint32_t bits;
  std::uint32_t mantissa_bits;
  std::uint32_t bias;
  std::uint32_t largest;   // The code of the largest finite value.
  std::uint32_t overflow;  // The code for any value beyond `largest`.
  std::uint32_t nan;

  constexpr std::uint32_t sign() const noexcept { return 1U << (bits - 1); }
  constexpr bool has_infinity() const noexcept { return overflow != largest && overflow != nan; }
  constexpr bool has_negative_zero() const noexcept { return nan != sign(); }

  /// How many low bits of f32's mantissa this type lacks.
  constexpr std::uint32_t dropped_bits() const noexcept {
    return f32::mantissa_bits - mantissa_bits;
  }

  // The functions below return bits of f32.

  /// Adding this moves an exponent from this type's bias to f32's.
  constexpr std::uint32_t rebias() const noexcept { return f32::power_of_two(0, bias); }
  constexpr std::uint32_t least_normal() const noexcept { return f32::power_of_two(1, bias); }
  constexpr std::uint32_t least_subnormal() const noexcept {
    return f32::power_of_two(1, bias + mantissa_bits);
  }
  /// The value whose last place is worth `least_subnormal`. Adding it to a small number rounds that
  /// number and leaves its code in the mantissa.
  constexpr std::uint32_t subnormal_rounder() const noexcept {
    return f32::power_of_two(1 + dropped_bits(), bias);
  }
};

/// Returns the format of f16 or a signed 8-bit float. Overflow behaves as in PyTorch.
consteval FloatFormat format_of(DType dtype) {
  switch (dtype) {
    case DType::F8E4M3:
      return {8, 3, 7, 0x7E, 0x7E, 0x7F};
    case DType::F8E5M2:
      return {8, 2, 15, 0x7B, 0x7C, 0x7F};
    case DType::F8E4M3FNUZ:
      return {8, 3, 8, 0x7F, 0x80, 0x80};
    case DType::F8E5M2FNUZ:
      return {8, 2, 16, 0x7F, 0x80, 0x80};
    default:
      return {16, 10, 15, 0x7BFF, 0x7C00, 0x7E00};
  }
}

/// e8m0 is a bare exponent, with neither sign nor zero.
namespace e8m0 {
inline constexpr std::uint32_t nan = 0xFF;
/// The value of code 0, and the tie between codes 0 and 1. Both are the bits of subnormal f32s.
inline constexpr std::uint32_t least = 0x0040'0000;
inline constexpr std::uint32_t first_tie = 0x0060'0000;
}  // namespace e8m0

}  // namespace ferry::kernels
