#pragma once

#include <complex>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <type_traits>

#include <ferry/text.hpp>

#pragma GCC visibility push(default)

namespace ferry {

/// The type of a tensor's elements.
///
/// In the packed types, several elements share a byte, so those types cannot be cast or strided,
/// and are copied as bytes. The quantised types cannot be cast either, because their scales are
/// stored elsewhere.
enum class DType : std::uint8_t {
  Bool,        ///< One byte, which is 0 or 1.
  U8,          ///< An unsigned 8-bit integer.
  I8,          ///< A signed 8-bit integer.
  U16,         ///< An unsigned 16-bit integer.
  I16,         ///< A signed 16-bit integer.
  U32,         ///< An unsigned 32-bit integer.
  I32,         ///< A signed 32-bit integer.
  U64,         ///< An unsigned 64-bit integer.
  I64,         ///< A signed 64-bit integer.
  F16,         ///< An IEEE half-precision float.
  BF16,        ///< A bfloat16, which has the range of `F32`.
  F32,         ///< A `float`.
  F64,         ///< A `double`.
  C64,         ///< A `std::complex<float>`.
  C128,        ///< A `std::complex<double>`.
  F8E4M3,      ///< An 8-bit float with 4 exponent bits, and no infinities.
  F8E5M2,      ///< An 8-bit float with 5 exponent bits.
  F8E4M3FNUZ,  ///< An 8-bit float with 4 exponent bits, and no infinities or negative zero.
  F8E5M2FNUZ,  ///< An 8-bit float with 5 exponent bits, and no infinities or negative zero.
  F8E8M0,      ///< An 8-bit power of two, as used for scales.
  F6E2M3,      ///< A packed 6-bit float with 2 exponent bits.
  F6E3M2,      ///< A packed 6-bit float with 3 exponent bits.
  F4,          ///< A packed 4-bit float with 2 exponent bits.
  QInt8,       ///< A quantised signed 8-bit integer.
  QUInt8,      ///< A quantised unsigned 8-bit integer.
  QInt32,      ///< A quantised signed 32-bit integer.
};

/// Returns the width of one element in bits.
[[nodiscard]] std::size_t dtype_bits(DType dtype) noexcept;

/// Returns the dtype's name in lower case, such as "bf16".
[[nodiscard]] std::string to_string(DType dtype);

namespace detail {

consteval DType integer_dtype(std::size_t size, bool is_signed) {
  if (size == 1) return is_signed ? DType::I8 : DType::U8;
  if (size == 2) return is_signed ? DType::I16 : DType::U16;
  if (size == 4) return is_signed ? DType::I32 : DType::U32;
  return is_signed ? DType::I64 : DType::U64;
}

template <class T>
consteval std::optional<DType> find_dtype() {
  if constexpr (std::same_as<T, bool>) return DType::Bool;
  if constexpr (std::same_as<T, std::byte>) return DType::U8;
  if constexpr (std::same_as<T, float>) return DType::F32;
  if constexpr (std::same_as<T, double>) return DType::F64;
  if constexpr (std::same_as<T, std::complex<float>>) return DType::C64;
  if constexpr (std::same_as<T, std::complex<double>>) return DType::C128;
  if constexpr (std::integral<T>) {
    if (sizeof(T) <= 8) return integer_dtype(sizeof(T), std::is_signed_v<T>);
  }
  return std::nullopt;
}

/// A C++ element type, in a form that can be passed to code that is not a template.
struct ElementType {
  std::optional<DType> dtype;
  std::size_t size;
};

template <class T>
inline constexpr ElementType element_type_of{find_dtype<std::remove_cv_t<T>>(), sizeof(T)};

/// Throws `InvalidArgument` unless `type` can hold elements of `dtype`. It can if it is that
/// dtype's C++ type, or if the sizes match and one of the two has no counterpart (`uint16_t` for
/// bf16, say).
void check_element_type(const char* operation, ElementType type, DType dtype);

}  // namespace detail

/// Is true of the C++ types that have a dtype: `bool`, `std::byte`, the integers, `float`,
/// `double`, and `std::complex` of those two.
template <class T>
concept HasDType = detail::element_type_of<T>.dtype.has_value();

/// The dtype of the C++ type `T`, such as `DType::F32` for `float`.
template <HasDType T>
inline constexpr DType dtype_of = *detail::element_type_of<T>.dtype;

}  // namespace ferry

#pragma GCC visibility pop
