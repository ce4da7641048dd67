#pragma once

namespace ferry::encodings {

/// The 4-bit float: a sign, two bits of exponent and one of mantissa.
constexpr float e2m1_value(unsigned code) noexcept {
  const unsigned exponent = code >> 1U & 3U;
  const unsigned halves = exponent == 0 ? code & 1U : (2 + (code & 1U)) << (exponent - 1);
  return static_cast<float>(halves) * ((code & 8U) == 0 ? 0.5F : -0.5F);
}

}  // namespace ferry::encodings
