#include <algorithm>
#include <array>

#include "kernels/read_ahead.hpp"
#include "kernels/simd/interleave.hpp"
#include "kernels/simd/simd.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferry::kernels::simd {
namespace {

/// Stores each block of a vector `pitch` bytes after the one before.
template <class V>
HWY_INLINE void store_blocks(std::byte* dst, std::int64_t pitch, V vector) noexcept {
  if constexpr (sizeof(V) > block_bytes) {
    constexpr hn::Half<hn::DFromV<V>> half;
    constexpr std::int64_t blocks = sizeof(V) / 2 / block_bytes;
    store_blocks(dst, pitch, hn::LowerHalf(half, vector));
    store_blocks(dst + blocks * pitch, pitch, hn::UpperHalf(half, vector));
  } else {
    store(dst, vector);
  }
}

/// Prefetches a rectangle of the source line by line, in memory order.
class RowsAhead {
 public:
  RowsAhead(const std::byte* src, std::int64_t pitch, std::int64_t row_bytes) noexcept
      : src_(src), pitch_(pitch), row_bytes_(row_bytes) {}

  void start_at(std::int64_t row) noexcept {
    row_ = row * pitch_;
    at_ = 0;
  }

  HWY_INLINE void fetch() noexcept {
    prefetch(src_, row_ + at_);
    at_ += line;
    if (at_ < row_bytes_) return;
    // A row that starts inside a cache line reaches into one more line.
    prefetch(src_, row_ + row_bytes_ - 1);
    row_ += pitch_;
    at_ = 0;
  }

 private:
  static constexpr std::int64_t line = cache_line;

  const std::byte* src_;
  std::int64_t pitch_;
  std::int64_t row_bytes_;
  std::int64_t row_ = 0;
  std::int64_t at_ = 0;
};

/// Transposes a matrix that does not fit the cache. Each step reads one cache line from each of
/// some rows of the source, and makes a pair of lines for each of some rows of the destination,
/// because memory takes scattered writes at full speed only in pairs. A step's shuffles alternate
/// with the previous step's stores and with prefetches, so that neither the processor nor the
/// memory is idle.
template <class T>
class StreamedTranspose {
 public:
  static void run(std::byte* dst, const std::byte* src, const Plane& plane) noexcept {
    const Axis outer = plane.outer;
    const Axis inner = plane.inner;
    // If the destination's cache lines do not begin where the steps do, steps overlap by a line.
    const bool is_skewed = skew_of(dst) != 0 || outer.dst_stride % line != 0;
    const std::int64_t window = rows + (is_skewed ? columns : 0);
    RowsAhead ahead(src, inner.src_stride, outer.extent * width);
    std::array<Buffer, 2> buffers;
    Buffer* spare = buffers.data();
    Output pending{.pitch = outer.dst_stride};

    for (std::int64_t i = 0, end = 0; end < inner.extent; i += rows) {
      const std::int64_t first = std::min(i, inner.extent - window);
      end = first + window;
      ahead.start_at(end);
      for (std::int64_t j = 0; j < outer.extent; j = next_step(j, columns, outer.extent)) {
        const std::byte* from = src + first * inner.src_stride + j * width;
        for (std::int64_t group = 0; group * side < window; ++group) {
          transpose_group(spare->bytes.data() + group * block_bytes,
                          from + group * side * inner.src_stride, inner.src_stride);
          if (pending.dst && group < groups) pending.write(group, ahead);
        }
        pending.dst = dst + i * width + j * outer.dst_stride;
        pending.src = spare->bytes.data() + (i - first) * width;
        pending.is_first = i == 0;
        pending.last_bytes = end == inner.extent ? (end - i) * width : 0;
        spare = &buffers[spare == buffers.data() ? 1 : 0];
      }
    }
    for (std::int64_t group = 0; group < groups; ++group) pending.write(group, ahead);
  }

 private:
  static constexpr std::int64_t line = cache_line;
  static constexpr std::int64_t width = sizeof(T);
  static constexpr std::int64_t side = side_of<T>;
  static constexpr std::int64_t columns = line / width;
  static constexpr std::int64_t rows = 2 * columns;
  static constexpr std::int64_t groups = rows / side;
  static constexpr std::int64_t buffer_pitch = 3 * line;

  struct alignas(cache_line) Buffer {
    std::array<std::byte, std::size_t{columns * buffer_pitch}> bytes;
  };

  /// The result of one step, on its way from a buffer to the destination.
  struct Output {
    /// Writes one of `groups` equal shares of the rows.
    HWY_INLINE void write(std::int64_t share, RowsAhead& ahead) const noexcept {
      constexpr std::int64_t count = columns / groups;
      for (std::int64_t row = share * count; row < (share + 1) * count; ++row) {
        std::byte* to = dst + row * pitch;
        const std::byte* from = src + row * buffer_pitch;
        const std::int64_t start = -skew_of(to) & (line - 1);
        ahead.fetch();
        ahead.fetch();
        if (is_first || last_bytes != 0) [[unlikely]] {
          const std::int64_t begin = is_first ? 0 : start;
          const std::int64_t end = last_bytes != 0 ? last_bytes : start + 2 * line;
          stream_bytes(to + begin, from + begin, static_cast<std::size_t>(end - begin),
                       [](const std::byte* /*line*/) {});
        } else {
          stream_line(to + start, from + start);
          stream_line(to + start + line, from + start + line);
        }
      }
    }

    std::int64_t pitch;
    std::byte* dst = nullptr;
    const std::byte* src = nullptr;
    // The first step also writes the bytes before each row's first whole line.
    bool is_first = false;
    std::int64_t last_bytes = 0;  // In the last step, the bytes from `dst` to the row's end.
  };

  /// Reads a whole cache line of each row at once, because rows that lie a power of two apart evict
  /// each other from the cache.
  static HWY_INLINE void transpose_group(std::byte* buffer, const std::byte* src,
                                         std::int64_t pitch) noexcept {
#pragma GCC unroll 2
    for (std::int64_t column = 0; column < columns; column += lanes_of<Tag<T>>) {
      std::array<Vector<T>, side_of<T>> vectors{};
#pragma GCC unroll 16
      for (std::size_t row = 0; row < vectors.size(); ++row) {
        vectors[row] =
            load(Tag<T>(), src + static_cast<std::int64_t>(row) * pitch + column * width);
      }
      interleave_all(Tag<T>(), vectors);
      std::byte* to = buffer + column * buffer_pitch;
#pragma GCC unroll 16
      for (const Vector<T>& vector : vectors) {
        store_blocks(to, side * buffer_pitch, vector);
        to += buffer_pitch;
      }
    }
  }
};

}  // namespace

template <>
void add_streamed_transposes<vector_bytes>([[maybe_unused]] KernelSet& kernels) noexcept {
#if HWY_TARGET == HWY_AVX2
  // Zen 2 reads short runs from memory slowly, and takes half as long again with narrow strips.
  if (__builtin_cpu_is("amd")) kernels.strip_bytes = 4096;
#endif
  if constexpr (HWY_ARCH_X86) {
    kernels.shuffles[0].stream_transposed = StreamedTranspose<std::uint8_t>::run;
    kernels.shuffles[1].stream_transposed = StreamedTranspose<std::uint16_t>::run;
    kernels.shuffles[2].stream_transposed = StreamedTranspose<std::uint32_t>::run;
    kernels.shuffles[3].stream_transposed = StreamedTranspose<std::uint64_t>::run;
  }
}

}  // namespace ferry::kernels::simd
HWY_AFTER_NAMESPACE();
