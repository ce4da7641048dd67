#pragma once

#include <cstddef>
#include <cstdint>

#include <ferry/dtype.hpp>

namespace ferry::detail {

inline constexpr std::size_t dtype_count = static_cast<std::size_t>(DType::QInt32) + 1;

enum class DTypeKind : std::uint8_t { Bool, Unsigned, Signed, Float, Complex, Packed, Quantised };

DTypeKind kind_of(DType dtype) noexcept;

/// The bytes in one element of a dtype that is not packed.
inline std::size_t element_size(DType dtype) noexcept { return dtype_bits(dtype) / 8; }

inline bool holds_whole_elements(std::size_t bytes, DType dtype) noexcept {
  return bytes % dtype_bits(dtype) * 8 % dtype_bits(dtype) == 0;
}

inline bool is_packed(DType dtype) noexcept { return kind_of(dtype) == DTypeKind::Packed; }

inline bool is_integer(DType dtype) noexcept {
  return kind_of(dtype) == DTypeKind::Unsigned || kind_of(dtype) == DTypeKind::Signed;
}

/// Whether the elements are plain numbers, which can be cast to any other such dtype.
inline bool is_castable(DType dtype) noexcept { return kind_of(dtype) < DTypeKind::Packed; }

/// Throws `Unsupported` unless the two dtypes are equal or both castable.
void check_cast(const char* operation, DType from, DType to);

/// Whether casting `from` to `via` and then to `to` always gives what one cast from `from` to `to`
/// gives.
bool casts_collapse(DType from, DType via, DType to) noexcept;

}  // namespace ferry::detail
