#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/simd/vector.hpp"

HWY_BEFORE_NAMESPACE();
/// Moves elements of any width to and from the 32-bit lanes in which every cast is done.
namespace ferry::kernels::simd::inline HWY_NAMESPACE {

using Words = Vector<std::uint32_t>;
using Floats = Vector<float>;

inline constexpr std::size_t lanes = vector_bytes / sizeof(std::uint32_t);

/// Loads one integer for each lane. A narrow integer is extended according to its sign, and a
/// 64-bit integer is cut to its low half.
template <class Integer>
HWY_INLINE Words load_words(const std::byte* src) noexcept {
  constexpr Tag<std::uint32_t> words;
  if constexpr (sizeof(Integer) == 8) {
    return hn::ConcatEven(words, load(words, src + vector_bytes), load(words, src));
  } else if constexpr (sizeof(Integer) == 4) {
    return load(words, src);
  } else {
    constexpr Tag<std::int32_t> ints;
    return as<std::uint32_t>(
        hn::PromoteTo(ints, load(hn::Rebind<Integer, Tag<std::int32_t>>(), src)));
  }
}

/// Fills a vector with the low `Size` bytes of the words that `Source::words` reads from `src` on.
template <std::size_t Size, class Source>
HWY_INLINE Bytes pack_words(const std::byte* src) noexcept {
  if constexpr (Size == 4) {
    return as<std::uint8_t>(Source::words(src));
#if HWY_TARGET == HWY_AVX2
  } else if constexpr (Size == 1) {
    // Packing works within blocks, so one shuffle across the blocks at the end is enough.
    // NOLINTBEGIN(portability-simd-intrinsics)
    const auto part = [src](std::size_t index) HWY_ATTR {
      return hn::And(Source::words(src + index * lanes * Source::size), splat(0xFFU)).raw;
    };
    const auto blocks = _mm256_packus_epi16(_mm256_packus_epi32(part(0), part(1)),
                                            _mm256_packus_epi32(part(2), part(3)));
    return {_mm256_permutevar8x32_epi32(blocks, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7))};
    // NOLINTEND(portability-simd-intrinsics)
#endif
  } else {
    using Narrow = hwy::UnsignedFromSize<Size>;
    constexpr std::size_t half = vector_bytes / (2 * Size) * Source::size;
    const auto low = as<Narrow>(pack_words<2 * Size, Source>(src));
    const auto high = as<Narrow>(pack_words<2 * Size, Source>(src + half));
    return as<std::uint8_t>(hn::ConcatEven(Tag<Narrow>(), high, low));
  }
}

/// Holds as many 64-bit values as there are lanes.
template <class T>
struct Wide {
  Vector<T> low;
  Vector<T> high;
};
using Doubles = Wide<double>;

template <class T, class V>
HWY_INLINE Wide<T> promote(V vector) noexcept {
  const hn::Half<hn::DFromV<V>> half;
  return {hn::PromoteTo(Tag<T>(), hn::LowerHalf(half, vector)),
          hn::PromoteTo(Tag<T>(), hn::UpperHalf(half, vector))};
}

HWY_INLINE Doubles load_doubles(const std::byte* src) noexcept {
  return {load(Tag<double>(), src), load(Tag<double>(), src + vector_bytes)};
}

template <Store Kind, class T>
HWY_INLINE void store_wide(std::byte* dst, const Wide<T>& values) noexcept {
  store<Kind>(dst, values.low);
  store<Kind>(dst + vector_bytes, values.high);
}

}  // namespace ferry::kernels::simd::inline HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
