#pragma once

#include <cmath>
#include <concepts>
#include <cstdint>
#include <limits>

/// Converts one value between C++'s own types. Everything is `constexpr`, so that a device's
/// compiler can use it too.
namespace ferry::kernels::portable {

/// Unlike `bool`, this type may hold any byte.
enum class Boolean : std::uint8_t {};

template <class Part>
struct Complex {
  Part real;
  Part imaginary;
};

template <class T>
concept IsComplex = requires(T value) { value.imaginary; };

template <class T>
constexpr auto real_part(T value) noexcept {
  if constexpr (std::same_as<T, Boolean>) {
    return static_cast<std::uint8_t>(value != Boolean{});
  } else if constexpr (IsComplex<T>) {
    return value.real;
  } else {
    return value;
  }
}

template <class T>
constexpr auto imaginary_part([[maybe_unused]] T value) noexcept {
  if constexpr (IsComplex<T>) {
    return value.imaginary;
  } else {
    return 0;
  }
}

template <std::integral Integer, std::floating_point Float>
constexpr Integer saturate(Float value) noexcept {
  using Limits = std::numeric_limits<Integer>;
  // Unlike the largest integer, the next number is a power of two, and so is exact as a float.
  constexpr Float too_large = Float{2} * static_cast<Float>(Integer{1} << (Limits::digits - 1));
  constexpr auto least = static_cast<Float>(Limits::min());
  if (value > least && value < too_large) return static_cast<Integer>(value);
  if (std::isnan(value)) return 0;
  return value > 0 ? Limits::max() : Limits::min();
}

template <class To, class From>
constexpr To convert(From value) noexcept {
  const auto real = real_part(value);
  if constexpr (std::same_as<To, Boolean>) {
    return static_cast<Boolean>(real != 0 || imaginary_part(value) != 0);
  } else if constexpr (IsComplex<To>) {
    using Part = decltype(To::real);
    return {static_cast<Part>(real), static_cast<Part>(imaginary_part(value))};
  } else if constexpr (std::integral<To> && std::floating_point<decltype(real)>) {
    return saturate<To>(real);
  } else {
    return static_cast<To>(real);
  }
}

}  // namespace ferry::kernels::portable
