#include <cmath>
#include <concepts>
#include <cstring>
#include <limits>
#include <type_traits>

#include "kernels/portable/convert.hpp"
#include "kernels/portable/narrow_floats.hpp"
#include "kernels/portable/portable.hpp"

namespace ferry::kernels::portable {
namespace {

template <class T>
constexpr std::size_t slot_of() noexcept {
  if constexpr (std::same_as<T, Boolean>) {
    return index_of(DType::Bool);
  } else if constexpr (IsComplex<T>) {
    return index_of(dtype_of<std::complex<decltype(T::real)>>);
  } else {
    return index_of(dtype_of<T>);
  }
}

template <class From>
float convert_to_odd(From value) noexcept {
  return round_to_odd(real_part(value));
}

template <class To, class From, To (*Convert)(From) noexcept>
void cast_run(std::byte* __restrict dst, const std::byte* __restrict src, std::size_t count,
              Store /*store*/) noexcept {
  for (std::size_t i = 0; i < count; ++i) {
    From from;
    std::memcpy(&from, src + i * sizeof from, sizeof from);
    const To to = Convert(from);
    std::memcpy(dst + i * sizeof to, &to, sizeof to);
  }
}

/// Hides a constant from the compiler.
template <class T>
T opaque(T value) noexcept {
  const volatile T stored = value;
  return stored;
}

/// Applies `saturate` to a run, in a form that compilers turn into vector code. The bounds are
/// `opaque` because GCC would otherwise bring the branches back.
template <std::integral To, std::floating_point From>
void saturate_run(std::byte* __restrict dst, const std::byte* __restrict src, std::size_t count,
                  Store /*store*/) noexcept {
  using Limits = std::numeric_limits<To>;
  using Floats = std::numeric_limits<From>;
  constexpr bool holds_max = Limits::digits <= Floats::digits;
  constexpr auto too_large = static_cast<From>(std::uint64_t{1} << Limits::digits);
  const From zero = opaque(From{0});
  const From least = opaque(static_cast<From>(Limits::min()));
  const From most = opaque(holds_max ? too_large - 1 : too_large * (1 - Floats::epsilon() / 2));
  for (std::size_t i = 0; i < count; ++i) {
    From from;
    std::memcpy(&from, src + i * sizeof from, sizeof from);
    const From raised = from < least ? least : from;
    const From clamped = raised > most ? most : raised;
    auto to = static_cast<To>(std::isnan(from) ? zero : clamped);
    if constexpr (!holds_max) to |= from >= too_large ? Limits::max() : To{0};
    std::memcpy(dst + i * sizeof to, &to, sizeof to);
  }
}

template <class To, class From>
constexpr RunKernel native_cast() noexcept {
  if constexpr (std::same_as<To, From>) {
    return nullptr;
  } else if constexpr (std::signed_integral<To> && std::integral<From>) {
    // Wrapping gives the same bits with or without a sign.
    using Bits = std::make_unsigned_t<To>;
    return cast_run<Bits, From, convert<Bits, From>>;
  } else if constexpr (std::integral<To> && std::floating_point<From> && sizeof(To) < 8) {
    return saturate_run<To, From>;
  } else {
    return cast_run<To, From, convert<To, From>>;
  }
}

template <class From, class... To>
void add_casts_from(KernelSet& kernels) noexcept {
  ((kernels.casts[slot_of<From>()][slot_of<To>()] = native_cast<To, From>()), ...);
}

template <class... Types>
void add_casts_among(KernelSet& kernels) noexcept {
  (add_casts_from<Types, Types...>(kernels), ...);
}

template <class... From>
void add_casts_to_odd(KernelSet& kernels) noexcept {
  ((kernels.to_odd[slot_of<From>()] = cast_run<float, From, convert_to_odd<From>>), ...);
}

template <DType... Narrow>
void add_narrow_floats(KernelSet& kernels) noexcept {
  constexpr std::size_t f32 = index_of(DType::F32);
  ((kernels.casts[index_of(Narrow)][f32] = cast_run<float, Code<Narrow>, decode<Narrow>>), ...);
  ((kernels.casts[f32][index_of(Narrow)] = cast_run<Code<Narrow>, float, encode<Narrow>>), ...);
}

}  // namespace

void add_casts(KernelSet& kernels) noexcept {
  using enum DType;
  using std::int16_t, std::int32_t, std::int64_t, std::int8_t;
  using std::uint16_t, std::uint32_t, std::uint64_t, std::uint8_t;
  add_casts_among<Boolean, uint8_t, int8_t, uint16_t, int16_t, uint32_t, int32_t, uint64_t, int64_t,
                  float, double, Complex<float>, Complex<double>>(kernels);
  add_casts_to_odd<uint32_t, int32_t, uint64_t, int64_t, double, Complex<double>>(kernels);
  add_narrow_floats<F16, BF16, F8E4M3, F8E5M2, F8E4M3FNUZ, F8E5M2FNUZ, F8E8M0>(kernels);
}

}  // namespace ferry::kernels::portable
