#include <algorithm>
#include <cstring>

#include "kernels/read_ahead.hpp"
#include "kernels/simd/simd.hpp"
#include "kernels/simd/vector.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferry::kernels::simd {
namespace {

constexpr Tag<std::uint8_t> bytes;

void copy_cached(std::byte* dst, const std::byte* src, std::size_t size) noexcept {
  // For a longer call, the C library may choose streaming stores by itself.
  constexpr std::size_t most = std::size_t{512} << 10U;
  for (; size > most; dst += most, src += most, size -= most) std::memcpy(dst, src, most);
  std::memcpy(dst, src, size);
}

void copy_streaming(std::byte* dst, const std::byte* src, std::size_t size) noexcept {
  stream_bytes(dst, src, size, [end = src + size](const std::byte* line) HWY_ATTR {
    prefetch_next_page<cache_line>(line, end);
  });
}

void copy(std::byte* dst, const std::byte* src, std::size_t size, Store kind) noexcept {
  kind == Store::Streaming ? copy_streaming(dst, src, size) : copy_cached(dst, src, size);
}

void stream_runs(std::byte* dst, const std::byte* src, std::size_t size, const Axis runs,
                 ReadAhead next) noexcept {
  const std::size_t total = static_cast<std::size_t>(runs.extent) * size / cache_line;
  const std::size_t share = next.lines_left() / (total + 1) + 1;
  for (std::int64_t run = 0; run < runs.extent; ++run) {
    stream_bytes(dst + run * runs.dst_stride, src + run * runs.src_stride, size,
                 [&](const std::byte* /*line*/) { next.fetch(share); });
  }
  next.fetch(next.lines_left());
}

/// Returns the vector that belongs at `offset` bytes into a fill.
HWY_INLINE Bytes pattern_at(const Pattern& pattern, std::size_t offset) noexcept {
  const auto* first = reinterpret_cast<const std::uint8_t*>(pattern.data());
  return hn::LoadDup128(bytes, first + offset % widest_element);
}

/// Fills from `begin` to `end`. That is less than a cache line, so alignment does not matter.
void fill_edge(std::byte* dst, std::size_t begin, std::size_t end,
               const Pattern& pattern) noexcept {
  for (; end - begin >= vector_bytes; begin += vector_bytes) {
    store(dst + begin, pattern_at(pattern, begin));
  }
  for (; begin < end; ++begin) dst[begin] = pattern[begin % widest_element];
}

template <Store Kind>
void fill_lines(std::byte* dst, const Lines lines, const Pattern& pattern) noexcept {
  const Bytes value = pattern_at(pattern, lines.begin);
  for (std::size_t line = lines.begin; line < lines.end; line += cache_line) {
    for (std::size_t at = 0; at < cache_line; at += vector_bytes)
      store<Kind>(dst + line + at, value);
  }
}

void fill(std::byte* dst, std::size_t size, const Pattern& pattern, Store kind) noexcept {
  const Lines lines(dst, size);
  fill_edge(dst, 0, lines.begin, pattern);
  if (kind == Store::Streaming) {
    fill_lines<Store::Streaming>(dst, lines, pattern);
  } else {
    fill_lines<Store::Cached>(dst, lines, pattern);
  }
  fill_edge(dst, lines.end, size, pattern);
}

void fence() noexcept { hwy::FlushStream(); }

}  // namespace

template <>
void add_streams<vector_bytes>(KernelSet& kernels) noexcept {
  kernels.copy = copy;
  kernels.fill = fill;
  // On Arm, Highway's streaming stores are ordinary ones, which the processor streams by itself.
  kernels.stream_runs = HWY_ARCH_X86 ? stream_runs : nullptr;
  kernels.fence = HWY_ARCH_X86 ? fence : nullptr;
}

}  // namespace ferry::kernels::simd
HWY_AFTER_NAMESPACE();
