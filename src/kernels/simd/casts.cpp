#include <algorithm>
#include <array>
#include <bit>
#include <concepts>
#include <cstring>

#include "kernels/simd/codecs.hpp"
#include "kernels/simd/simd.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferry::kernels::simd {
namespace {

template <class Codec>
concept IsInteger = requires { &Codec::words; };

/// Returns how many elements one step of a cast takes: enough to fill the lanes and a vector of
/// output.
constexpr std::size_t step_for(std::size_t dst_size) noexcept {
  return std::max(lanes, vector_bytes / dst_size);
}

/// Reads elements with the codec `From`, and gives their codes in the codec `To`.
template <class To, class From>
struct Recoded {
  static constexpr std::size_t size = From::size;

  static HWY_INLINE Words words(const std::byte* src) noexcept {
    if constexpr (IsInteger<To> && IsInteger<From>) {
      return From::words(src);
    } else if constexpr (To::dtype == DType::BF16 && From::size == 1) {
      // bf16 holds every 8-bit value exactly, so no rounding is needed.
      return hn::ShiftRight<16>(bits_of(From::decode(src)));
    } else if constexpr (IsInteger<To> && From::dtype == DType::F64) {
      return To::encode(load_doubles(src));
    } else {
      return To::encode(From::decode(src));
    }
  }
};

template <class From>
HWY_INLINE Doubles decode_doubles(const std::byte* src) noexcept {
  if constexpr (From::dtype == DType::F64) {
    return load_doubles(src);
  } else if constexpr (From::dtype == DType::I64) {
    constexpr Tag<std::int64_t> longs;
    return {hn::ConvertTo(Tag<double>(), load(longs, src)),
            hn::ConvertTo(Tag<double>(), load(longs, src + vector_bytes))};
  } else if constexpr (IsInteger<From>) {
    return promote<double>(as<std::int32_t>(From::words(src)));
  } else {
    return promote<double>(From::decode(src));
  }
}

template <class From>
HWY_INLINE Wide<std::int64_t> truncate_to_i64(const std::byte* src) noexcept {
  // Values that all fit in i32 need no saturation, and no conversion to i64, for which AVX2 has no
  // instruction.
  if (hn::AllTrue(Tag<float>(), hn::Lt(hn::Abs(From::decode(src)), splat(0x1p31F)))) {
    return promote<std::int64_t>(
        as<std::int32_t>(Recoded<IntegerCodec<std::int32_t>, From>::words(src)));
  }
  const auto [low, high] = decode_doubles<From>(src);
  return {hn::ConvertTo(Tag<std::int64_t>(), clamp_for<std::int64_t>(low)),
          hn::ConvertTo(Tag<std::int64_t>(), clamp_for<std::int64_t>(high))};
}

/// Converts to a `To` of 8 bytes.
template <class To, class From>
HWY_INLINE auto widen(const std::byte* src) noexcept {
  if constexpr (To::dtype == DType::F64) {
    return decode_doubles<From>(src);
  } else if constexpr (From::dtype == DType::U32) {
    return promote<std::uint64_t>(From::words(src));
  } else if constexpr (IsInteger<From>) {
    return promote<std::int64_t>(as<std::int32_t>(From::words(src)));
  } else {
    return truncate_to_i64<From>(src);
  }
}

template <Store Kind, class To, class From>
HWY_INLINE void cast_step(std::byte* dst, const std::byte* src) noexcept {
  if constexpr (To::dtype == DType::F16) {
    const auto low = To::encode_half(From::decode(src));
    const auto high = To::encode_half(From::decode(src + lanes * From::size));
    store<Kind>(dst, hn::Combine(Tag<std::uint8_t>(), high, low));
  } else if constexpr (To::dtype == DType::BF16 && requires { From::decode_to_bf16(src); }) {
    store<Kind>(dst, From::decode_to_bf16(src));
  } else if constexpr (IsInteger<To> && To::size == 2 && requires { From::shorts(src); }) {
    store<Kind>(dst, From::shorts(src));
  } else if constexpr (IsInteger<To> && IsInteger<From> && To::size == 1 && From::size == 2) {
    constexpr Tag<std::uint8_t> bytes;
    store<Kind>(dst, hn::ConcatEven(bytes, load(bytes, src + vector_bytes), load(bytes, src)));
  } else if constexpr (To::size == 8) {
    store_wide<Kind>(dst, widen<To, From>(src));
  } else {
    store<Kind>(dst, pack_words<To::size, Recoded<To, From>>(src));
  }
}

template <Store Kind, class To, class From>
void cast_steps(std::byte* dst, const std::byte* src, std::size_t count) noexcept {
#pragma GCC unroll 2
  for (std::size_t i = 0; i < count; i += step_for(To::size)) {
    if constexpr (Kind == Store::Streaming) {
      prefetch_next_page<step_for(To::size) * From::size>(src + i * From::size,
                                                          src + count * From::size);
    }
    cast_step<Kind, To, From>(dst + i * To::size, src + i * From::size);
  }
}

/// Intel's processors fetch from the last-level cache too late to keep two streams going, unless
/// the code prefetches. AMD's keep up, and take half as long again if the code prefetches too.
bool prefetching_pays([[maybe_unused]] std::size_t bytes) noexcept {
#if HWY_ARCH_X86
  constexpr std::size_t least = std::size_t{256} << 10U;
  return bytes >= least && __builtin_cpu_is("intel");
#else
  return false;
#endif
}

/// One cast's loops over whole steps, with the handling of edges that all casts share.
struct Loops {
  using Loop = void (*)(std::byte* dst, const std::byte* src, std::size_t count) noexcept;

  Loop cached;
  Loop streaming;
  std::size_t dst_size;
  std::size_t src_size;
  std::size_t step;

  void run_cached(std::byte* dst, const std::byte* src, std::size_t count) const noexcept {
    if (count >= step) {
      // The last step is moved back to end at the edge, so it casts some elements twice.
      cached(dst, src, count & -step);
      const std::size_t last = count - step;
      if ((count & (step - 1)) != 0) cached(dst + last * dst_size, src + last * src_size, step);
    } else if (count > 0) {
      std::array<std::byte, vector_bytes * sizeof(double)> from{};
      std::array<std::byte, 2 * vector_bytes> to;
      std::memcpy(from.data(), src, count * src_size);
      cached(to.data(), from.data(), step);
      std::memcpy(dst, to.data(), count * dst_size);
    }
  }

  void run_prefetching(std::byte* dst, const std::byte* src, std::size_t count) const noexcept {
    constexpr std::size_t part = 128;
    constexpr std::size_t parts_ahead = 4;
    const auto fetch = [](const std::byte* side, std::size_t size) {
      for (std::size_t at = 0; at < part * size; at += cache_line) {
        __builtin_prefetch(side + parts_ahead * part * size + at);
      }
    };
    for (; count >= (parts_ahead + 1) * part; count -= part) {
      fetch(src, src_size);
      fetch(dst, dst_size);
      cached(dst, src, part);
      dst += part * dst_size;
      src += part * src_size;
    }
    run_cached(dst, src, count);
  }

  HWY_NOINLINE void run(std::byte* dst, const std::byte* src, std::size_t count,
                        Store kind) const noexcept {
    const std::size_t to_boundary = -reinterpret_cast<std::uintptr_t>(dst) % cache_line;
    const bool is_short = count < (kind == Store::Cached ? 4 * step : 2 * cache_line);
    if (is_short || (to_boundary & (dst_size - 1)) != 0) return run_cached(dst, src, count);

    // The bulk starts on a cache line. Streaming needs whole lines, and an ordinary store that
    // straddles two lines costs as much as two stores.
    const std::size_t begin = to_boundary >> std::countr_zero(dst_size);
    const std::size_t per_line = cache_line >> std::countr_zero(dst_size);
    const std::size_t end = begin + ((count - begin) & -std::max(step, per_line));
    if (kind == Store::Cached) {
      if (begin > 0) run_cached(dst, src, std::max(begin, step));
      return prefetching_pays(count * (dst_size + src_size))
                 ? run_prefetching(dst + to_boundary, src + begin * src_size, count - begin)
                 : run_cached(dst + to_boundary, src + begin * src_size, count - begin);
    }
    run_cached(dst, src, begin);
    streaming(dst + to_boundary, src + begin * src_size, end - begin);
    run_cached(dst + end * dst_size, src + end * src_size, count - end);
  }
};

template <class To, class From>
void cast_run(std::byte* dst, const std::byte* src, std::size_t count, Store kind) noexcept {
  static constexpr Loops loops{cast_steps<Store::Cached, To, From>,
                               cast_steps<Store::Streaming, To, From>, To::size, From::size,
                               step_for(To::size)};
  loops.run(dst, src, count, kind);
}

template <class To, class From>
void add_cast(KernelSet& kernels) noexcept {
  if constexpr (!std::same_as<To, From>) {
    kernels.casts[index_of(From::dtype)][index_of(To::dtype)] = cast_run<To, From>;
  }
}

template <class To, class... From>
void add_casts_to(KernelSet& kernels) noexcept {
  (add_cast<To, From>(kernels), ...);
}

template <class From, class... To>
void add_casts_from(KernelSet& kernels) noexcept {
  (add_cast<To, From>(kernels), ...);
}

using U8 = IntegerCodec<std::uint8_t>;
using I8 = IntegerCodec<std::int8_t>;
using U16 = IntegerCodec<std::uint16_t>;
using I16 = IntegerCodec<std::int16_t>;
using U32 = IntegerCodec<std::uint32_t>;
using I32 = IntegerCodec<std::int32_t>;
using U64 = IntegerCodec<std::uint64_t>;
using I64 = IntegerCodec<std::int64_t>;

/// Adds casts both ways between each `Narrow` type, which f32 holds exactly, and f32, f16 and bf16.
template <class... Narrow>
void add_narrow_types(KernelSet& kernels) noexcept {
  add_casts_to<F32Codec, Narrow...>(kernels);
  add_casts_to<F16Codec, Narrow...>(kernels);
  add_casts_to<Bf16Codec, Narrow...>(kernels);
  (add_casts_to<Narrow, F32Codec, F16Codec, Bf16Codec>(kernels), ...);
}

/// Adds casts to the narrower floats from each `Odd` type, which f32 does not hold exactly.
template <class... Odd>
void add_wide_types(KernelSet& kernels) noexcept {
  ((kernels.to_odd[index_of(Odd::dtype)] = cast_run<F32Codec, Odd>), ...);
  (add_casts_from<Odd, F16Codec, Bf16Codec>(kernels), ...);
}

/// Wrapping gives the same bits with or without a sign, so both types share their kernels.
template <class Unsigned, class Signed>
void add_integers_of_one_size(KernelSet& kernels) noexcept {
  add_casts_to<Unsigned, BoolCodec, U8, I8, U16, I16, U32, I32>(kernels);
  if constexpr (Unsigned::size < 8) add_casts_to<Unsigned, U64, I64>(kernels);
  for (std::size_t from = index_of(DType::Bool); from <= index_of(DType::I64); ++from) {
    if (const RunKernel kernel = kernels.casts[from][index_of(Unsigned::dtype)]) {
      kernels.casts[from][index_of(Signed::dtype)] = kernel;
    }
  }
}

}  // namespace

template <>
void add_casts<vector_bytes>(KernelSet& kernels) noexcept {
  add_narrow_types<BoolCodec, U8, I8, U16, I16, F16Codec, Bf16Codec, Float8Codec<DType::F8E4M3>,
                   Float8Codec<DType::F8E5M2>, Float8Codec<DType::F8E4M3FNUZ>,
                   Float8Codec<DType::F8E5M2FNUZ>, E8M0Codec>(kernels);
  add_casts_to<F32Codec, I32, I64Codec, F64Codec>(kernels);
  add_wide_types<OddI32Codec, OddI64Codec, OddF64Codec>(kernels);
  add_casts_to<F64Codec, BoolCodec, U8, I8, U16, I16, I32, I64Codec, F32Codec, F16Codec, Bf16Codec>(
      kernels);
  add_casts_to<I32, F32Codec, F16Codec, Bf16Codec>(kernels);
  add_casts_to<I64, F32Codec, F16Codec, Bf16Codec>(kernels);
  add_casts_from<F64Codec, U8, I8, U16, I16, I32, I64>(kernels);
  add_integers_of_one_size<U8, I8>(kernels);
  add_integers_of_one_size<U16, I16>(kernels);
  add_integers_of_one_size<U32, I32>(kernels);
  add_integers_of_one_size<U64, I64>(kernels);
}

}  // namespace ferry::kernels::simd
HWY_AFTER_NAMESPACE();
