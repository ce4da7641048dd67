#include <algorithm>
#include <array>
#include <bit>

#include "kernels/portable/portable.hpp"
#include "kernels/simd/simd.hpp"
#include "kernels/simd/vector.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferry::kernels::simd {
namespace {

template <class T, std::int64_t Channels>
void interleave_channels(std::byte* dst, const std::byte* src, const Plane plane) noexcept {
  constexpr Tag<T> tag;
  const std::int64_t pitch = plane.inner.src_stride;
  const std::int64_t count = plane.outer.extent;
  for (std::int64_t i = 0; i < count; i = next_step(i, lanes_of<Tag<T>>, count)) {
    T* to = reinterpret_cast<T*>(dst + i * Channels * width_of<T>);
    const std::byte* from = src + i * width_of<T>;
    const Vector<T> a = load(tag, from);
    const Vector<T> b = load(tag, from + pitch);
    if constexpr (Channels == 2) {
      hn::StoreInterleaved2(a, b, tag, to);
    } else if constexpr (Channels == 3) {
      hn::StoreInterleaved3(a, b, load(tag, from + 2 * pitch), tag, to);
    } else {
      hn::StoreInterleaved4(a, b, load(tag, from + 2 * pitch), load(tag, from + 3 * pitch), tag,
                            to);
    }
  }
}

template <class T, std::int64_t Channels>
void deinterleave_channels(std::byte* dst, const std::byte* src, const Plane plane) noexcept {
  constexpr Tag<T> tag;
  const std::int64_t count = plane.inner.extent;
  for (std::int64_t i = 0; i < count; i = next_step(i, lanes_of<Tag<T>>, count)) {
    const T* from = reinterpret_cast<const T*>(src + i * Channels * width_of<T>);
    std::array<Vector<T>, std::size_t{Channels}> channels{};
    if constexpr (Channels == 2) {
      hn::LoadInterleaved2(tag, from, channels[0], channels[1]);
    } else if constexpr (Channels == 3) {
      hn::LoadInterleaved3(tag, from, channels[0], channels[1], channels[2]);
    } else {
      hn::LoadInterleaved4(tag, from, channels[0], channels[1], channels[2], channels[3]);
    }
    std::byte* to = dst + i * width_of<T>;
#pragma GCC unroll 4
    for (const Vector<T>& channel : channels) {
      store(to, channel);
      to += plane.outer.dst_stride;
    }
  }
}

template <class T>
void interleave(std::byte* dst, const std::byte* src, const Plane& plane) noexcept {
  static constexpr std::array by_channels{interleave_channels<T, 2>, interleave_channels<T, 3>,
                                          interleave_channels<T, 4>};
  by_channels[static_cast<std::size_t>(plane.inner.extent - 2)](dst, src, plane);
}

template <class T>
void deinterleave(std::byte* dst, const std::byte* src, const Plane& plane) noexcept {
  static constexpr std::array by_channels{deinterleave_channels<T, 2>, deinterleave_channels<T, 3>,
                                          deinterleave_channels<T, 4>};
  by_channels[static_cast<std::size_t>(plane.outer.extent - 2)](dst, src, plane);
}

template <class T>
void reverse(std::byte* dst, const std::byte* src, const Plane& plane) noexcept {
  constexpr Tag<std::uint8_t> bytes;
  constexpr std::int64_t step = lanes_of<Tag<T>>;
  const Axis outer = plane.outer;
  const std::int64_t count = plane.inner.extent;
  if (count < step) {
    portable::copy_elements(dst, src, plane);
    return;
  }
  // A block is reversed by flipping, in each byte's index, the bits that number its element.
  const Bytes order = hn::Xor(hn::And(hn::Iota(bytes, 0), splat<std::uint8_t>(block_bytes - 1)),
                              splat<std::uint8_t>(block_bytes - width_of<T>));
  for (std::int64_t row = 0; row < outer.extent; ++row) {
    for (std::int64_t i = 0; i < count; i = next_step(i, step, count)) {
      const Bytes backwards =
          load(bytes, src + row * outer.src_stride - (i + step - 1) * width_of<T>);
      store(dst + row * outer.dst_stride + i * width_of<T>,
            hn::ReverseBlocks(bytes, hn::TableLookupBytes(backwards, order)));
    }
  }
}

void copy_short_runs(std::byte* dst, const std::byte* src, const Plane& plane) noexcept {
  constexpr Tag<std::uint8_t> bytes;
  constexpr std::int64_t step = lanes_of<Tag<std::uint8_t>>;
  const auto [outer, inner, width] = plane;
  for (std::int64_t i = 0; i < outer.extent; ++i) {
    for (std::int64_t j = 0; j < inner.extent; ++j) {
      std::byte* to = dst + i * outer.dst_stride + j * inner.dst_stride;
      const std::byte* from = src + i * outer.src_stride + j * inner.src_stride;
      for (std::int64_t at = 0; at < width - step; at += step)
        store(to + at, load(bytes, from + at));
      store(to + width - step, load(bytes, from + width - step));
    }
  }
}

template <class T>
void add_shuffles_of(KernelSet& kernels) noexcept {
  Shuffles& shuffles = kernels.shuffles[std::countr_zero(sizeof(T))];
  shuffles.reverse = reverse<T>;
  shuffles.interleave = interleave<T>;
  shuffles.deinterleave = deinterleave<T>;
}

}  // namespace

template <>
void add_shuffles<vector_bytes>(KernelSet& kernels) noexcept {
  add_shuffles_of<std::uint8_t>(kernels);
  add_shuffles_of<std::uint16_t>(kernels);
  add_shuffles_of<std::uint32_t>(kernels);
  add_shuffles_of<std::uint64_t>(kernels);
  kernels.copy_short_runs = copy_short_runs;
}

}  // namespace ferry::kernels::simd
HWY_AFTER_NAMESPACE();
