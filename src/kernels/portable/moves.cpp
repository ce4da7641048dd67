#include <array>
#include <bit>
#include <cstring>

#include "base/checked.hpp"
#include "kernels/portable/portable.hpp"

namespace ferry::kernels::portable {
namespace {

void copy(std::byte* dst, const std::byte* src, std::size_t size, Store /*store*/) noexcept {
  std::memcpy(dst, src, size);
}

void fill(std::byte* dst, std::size_t size, const Pattern& pattern, Store /*store*/) noexcept {
  // A local copy cannot alias the destination, so it stays in registers.
  const Pattern local = pattern;
  for (; size >= local.size(); size -= local.size(), dst += local.size()) {
    std::memcpy(dst, local.data(), local.size());
  }
  std::memcpy(dst, pattern.data(), size);
}

template <class Move>
void for_each_element(std::byte* dst, const std::byte* src, const Plane& plane,
                      Move move) noexcept {
  const Axis outer = plane.outer;
  const Axis inner = plane.inner;
  for (std::int64_t i = 0; i < outer.extent; ++i) {
    std::byte* to = dst + i * outer.dst_stride;
    const std::byte* from = src + i * outer.src_stride;
#pragma GCC unroll 4
    for (std::int64_t j = 0; j < inner.extent; ++j) {
      move(to + j * inner.dst_stride, from + j * inner.src_stride);
    }
  }
}

/// Copies elements of from `Size` to just under twice `Size` bytes, each with one fixed-size move
/// or two that overlap.
template <std::size_t Size>
void copy_narrow(std::byte* dst, const std::byte* src, const Plane& plane) noexcept {
  const std::size_t rest = detail::as_size(plane.width) - Size;
  if (rest == 0) {
    for_each_element(dst, src, plane,
                     [](std::byte* to, const std::byte* from) { std::memcpy(to, from, Size); });
  } else {
    for_each_element(dst, src, plane, [rest](std::byte* to, const std::byte* from) {
      std::memcpy(to, from, Size);
      std::memcpy(to + rest, from + rest, Size);
    });
  }
}

void copy_wide(std::byte* dst, const std::byte* src, const Plane& plane) noexcept {
  const std::size_t width = detail::as_size(plane.width);
  for_each_element(dst, src, plane,
                   [width](std::byte* to, const std::byte* from) { std::memcpy(to, from, width); });
}

}  // namespace

void copy_elements(std::byte* dst, const std::byte* src, const Plane& plane) noexcept {
  static constexpr std::array<PlaneKernel, 7> by_log2_width{
      copy_narrow<1>,  copy_narrow<2>,  copy_narrow<4>, copy_narrow<8>,
      copy_narrow<16>, copy_narrow<32>, copy_narrow<64>};
  const auto index =
      static_cast<std::size_t>(std::countr_zero(std::bit_floor(detail::as_size(plane.width))));
  (index < by_log2_width.size() ? by_log2_width[index] : copy_wide)(dst, src, plane);
}

KernelSet kernel_set() noexcept {
  KernelSet kernels{.name = "portable", .copy = copy, .fill = fill};
  add_casts(kernels);
  return kernels;
}

}  // namespace ferry::kernels::portable
