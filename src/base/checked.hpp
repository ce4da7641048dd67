#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "base/error.hpp"

namespace ferry::detail {

inline constexpr std::size_t KiB = std::size_t{1} << 10U;
inline constexpr std::size_t MiB = std::size_t{1} << 20U;

/// Returns `a + b`. Throws `OutOfRange`, naming `operation`, on overflow.
template <std::integral T>
T checked_add(const char* operation, T a, std::type_identity_t<T> b) {
  T sum;
  if (__builtin_add_overflow(a, b, &sum)) {
    fail(ErrorCode::OutOfRange, operation, ": ", a, " + ", b, " overflows");
  }
  return sum;
}

/// Returns `a * b`. Throws `OutOfRange`, naming `operation`, on overflow.
template <std::integral T>
T checked_mul(const char* operation, T a, std::type_identity_t<T> b) {
  T product;
  if (__builtin_mul_overflow(a, b, &product)) {
    fail(ErrorCode::OutOfRange, operation, ": ", a, " * ", b, " overflows");
  }
  return product;
}

/// Throws `OutOfRange` unless `size` bytes at `offset` lie within `total`.
inline void check_within(const char* operation, std::size_t offset, std::size_t size,
                         std::size_t total) {
  if (offset <= total && size <= total - offset) return;
  fail(ErrorCode::OutOfRange, operation, ": ", size, " bytes at offset ", offset, " do not fit in ",
       total, " bytes");
}

/// Rounds up to a multiple of `unit`. The caller ensures that the result does not overflow.
constexpr std::size_t round_up(std::size_t value, std::size_t unit) noexcept {
  return (value + unit - 1) / unit * unit;
}

/// Conversions for values already known to be in range.
constexpr std::int64_t as_signed(std::size_t value) noexcept {
  return static_cast<std::int64_t>(value);
}
constexpr std::size_t as_size(std::int64_t value) noexcept {
  return static_cast<std::size_t>(value);
}

}  // namespace ferry::detail
