#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>

// Highway's own dispatch and its assertions would both need its library. Instead, the code between
// HWY_BEFORE_NAMESPACE and HWY_AFTER_NAMESPACE is compiled for one target. A compiler flag would
// not do: it would also reach inline functions that are shared with the rest of the program.
#define HWY_COMPILE_ONLY_STATIC
#define HWY_IS_DEBUG_BUILD 0  // NOLINT(modernize-macro-to-enum)
#ifdef FERRY_COMPILE_AVX512
#define HWY_BASELINE_TARGETS HWY_AVX3
#elif defined(__x86_64__)
#define HWY_BASELINE_TARGETS HWY_AVX2
#else
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#endif
#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include "kernels/kernel_set.hpp"
#include "kernels/read_ahead.hpp"

HWY_BEFORE_NAMESPACE();
// The inner namespace keeps the linker from mixing up the copies for different targets.
namespace ferry::kernels::simd::inline HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
using Tag = hn::ScalableTag<T>;
template <class T>
using Vector = hn::Vec<Tag<T>>;
using Bytes = Vector<std::uint8_t>;

inline constexpr std::size_t vector_bytes = hn::MaxLanes(Tag<std::uint8_t>());

/// Interleaving instructions work within blocks of this many bytes.
inline constexpr std::int64_t block_bytes = 16;

template <class T>
inline constexpr std::int64_t width_of = sizeof(T);
template <class D>
inline constexpr auto lanes_of = static_cast<std::int64_t>(hn::MaxLanes(D()));

/// Returns the start of the step after the one at `start`, or `extent` after the last step. The
/// last step is moved back to end at the edge, so there is no remainder, and some elements are
/// written twice.
template <class Index>
HWY_INLINE Index next_step(Index start, Index step, Index extent) noexcept {
  return start + step == extent ? extent : std::min(start + step, extent - step);
}

/// Reinterprets the bits of a vector as lanes of `T`.
template <class T, class V>
HWY_INLINE auto as(V vector) noexcept {
  return hn::BitCast(hn::Repartition<T, hn::DFromV<V>>(), vector);
}

template <class T>
HWY_INLINE Vector<T> splat(T value) noexcept {
  return hn::Set(Tag<T>(), value);
}

template <class D>
HWY_INLINE hn::Vec<D> load(D tag, const std::byte* src) noexcept {
  const hn::Repartition<std::uint8_t, D> bytes;
  return hn::BitCast(tag, hn::LoadU(bytes, reinterpret_cast<const std::uint8_t*>(src)));
}

/// A streaming store needs an aligned address.
template <Store Kind = Store::Cached, class V>
HWY_INLINE void store(std::byte* dst, V vector) noexcept {
  const hn::Repartition<std::uint8_t, hn::DFromV<V>> bytes;
  if constexpr (Kind == Store::Streaming) {
    hn::Stream(hn::BitCast(bytes, vector), bytes, reinterpret_cast<std::uint8_t*>(dst));
  } else {
    hn::StoreU(hn::BitCast(bytes, vector), bytes, reinterpret_cast<std::uint8_t*>(dst));
  }
}

/// Prefetches the `Size` bytes that lie a page after `src`, if that is before `end`. The
/// processor's own prefetcher stops at the end of each page.
template <std::size_t Size>
HWY_INLINE void prefetch_next_page(const std::byte* src, const std::byte* end) noexcept {
  constexpr std::int64_t page = 4096;
  if (end - src <= page) return;
#pragma GCC unroll 8
  for (std::size_t at = 0; at < Size; at += cache_line) {
    prefetch(src, page + static_cast<std::int64_t>(at));
  }
}

/// The offsets at which a destination's whole cache lines begin and end. Only whole lines are
/// streamed, because a partly streamed line costs more than a line that is not streamed at all.
struct Lines {
  Lines(const std::byte* dst, std::size_t size) noexcept {
    const std::size_t to_boundary = -reinterpret_cast<std::uintptr_t>(dst) % cache_line;
    begin = to_boundary < size ? to_boundary : size;
    end = begin + (size - begin) / cache_line * cache_line;
  }

  std::size_t begin;
  std::size_t end;
};

HWY_INLINE void stream_line(std::byte* dst, const std::byte* src) noexcept {
  for (std::size_t at = 0; at < cache_line; at += vector_bytes) {
    store<Store::Streaming>(dst + at, load(Tag<std::uint8_t>(), src + at));
  }
}

/// Copies at any alignment, and calls `before_line` with the source of each line that it streams.
template <class BeforeLine>
HWY_INLINE void stream_bytes(std::byte* dst, const std::byte* src, std::size_t size,
                             BeforeLine before_line) noexcept {
  const Lines lines(dst, size);
  if (lines.begin > 0) std::memcpy(dst, src, lines.begin);
  for (std::size_t line = lines.begin; line < lines.end; line += cache_line) {
    before_line(src + line);
    stream_line(dst + line, src + line);
  }
  if (lines.end < size) std::memcpy(dst + lines.end, src + lines.end, size - lines.end);
}

}  // namespace ferry::kernels::simd::inline HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
