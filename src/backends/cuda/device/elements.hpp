#pragma once

#include <bit>
#include <cmath>
#include <concepts>
#include <cstdint>

#include "kernels/portable/convert.hpp"
#include "kernels/portable/narrow_floats.hpp"

/// A cast on the device is an exact `widen` and then one `narrow`, so there is code for each dtype
/// and not for each pair. The rounding code is shared with the CPU.
namespace ferry::cuda {

namespace portable = kernels::portable;

/// A dtype that C++ has a type for.
template <DType Type, class StoredAs, class WidenedTo>
struct Native {
  static constexpr DType dtype = Type;
  using Stored = StoredAs;
  using Wide = WidenedTo;

  static constexpr Wide widen(Stored value) noexcept { return portable::convert<Wide>(value); }

  template <class From>
  static constexpr Stored narrow(From value) noexcept {
    return portable::convert<Stored>(value);
  }
};

// A GPU's conversions may drop the sign and payload of a NaN, which the host's keep.

constexpr float nan_to_float(double nan) noexcept {
  const auto bits = std::bit_cast<std::uint64_t>(nan);
  const auto sign = static_cast<std::uint32_t>(bits >> 32U) & kernels::f32::sign;
  const auto payload = static_cast<std::uint32_t>(bits >> 29U) & ~kernels::f32::sign;
  return portable::float_of(sign | payload | kernels::f32::quiet_nan);
}

constexpr double nan_to_double(float nan) noexcept {
  constexpr std::uint64_t quiet_nan = 0x7FF8'0000'0000'0000;
  const std::uint64_t bits = portable::bits_of(nan);
  return std::bit_cast<double>((bits & kernels::f32::sign) << 32U | bits << 29U | quiet_nan);
}

struct Float32 : Native<DType::F32, float, float> {
  using Native::narrow;
  static constexpr float narrow(double value) noexcept {
    return std::isnan(value) ? nan_to_float(value) : static_cast<float>(value);
  }
};

struct Float64 : Native<DType::F64, double, double> {
  using Native::narrow;
  static constexpr double narrow(float value) noexcept {
    return std::isnan(value) ? nan_to_double(value) : static_cast<double>(value);
  }
};

/// A floating dtype narrower than f32.
template <DType Type>
struct NarrowFloat {
  static constexpr DType dtype = Type;
  using Stored = portable::Code<Type>;
  using Wide = float;

  static constexpr float widen(Stored code) noexcept { return portable::decode<Type>(code); }

  static constexpr Stored narrow(float value) noexcept { return portable::encode<Type>(value); }
  /// Only integers of up to 16 bits are widened to `int32_t`, so f32 holds the value exactly.
  static constexpr Stored narrow(std::int32_t value) noexcept {
    return narrow(static_cast<float>(value));
  }
  static constexpr Stored narrow(double value) noexcept {
    return narrow(std::isnan(value) ? nan_to_float(value) : portable::round_to_odd(value));
  }
  static constexpr Stored narrow(std::integral auto value) noexcept {
    return narrow(portable::round_to_odd(value));
  }
};

template <class... Elements>
struct ElementList {
  /// Calls `visit` with the element that stands for `dtype`, and says whether there is one.
  template <class Visit>
  static constexpr bool select(DType dtype, Visit visit) {
    return ((dtype == Elements::dtype && (visit(Elements{}), true)) || ...);
  }
};

/// The dtypes that the device can cast: every castable one but the complex ones.
using CastElements = ElementList<
    Float32, NarrowFloat<DType::BF16>, NarrowFloat<DType::F16>, NarrowFloat<DType::F8E4M3>,
    NarrowFloat<DType::F8E5M2>, NarrowFloat<DType::F8E4M3FNUZ>, NarrowFloat<DType::F8E5M2FNUZ>,
    NarrowFloat<DType::F8E8M0>, Float64, Native<DType::Bool, portable::Boolean, std::int32_t>,
    Native<DType::U8, std::uint8_t, std::int32_t>, Native<DType::I8, std::int8_t, std::int32_t>,
    Native<DType::U16, std::uint16_t, std::int32_t>, Native<DType::I16, std::int16_t, std::int32_t>,
    Native<DType::U32, std::uint32_t, std::int64_t>, Native<DType::I32, std::int32_t, std::int64_t>,
    Native<DType::U64, std::uint64_t, std::uint64_t>,
    Native<DType::I64, std::int64_t, std::int64_t>>;

}  // namespace ferry::cuda
