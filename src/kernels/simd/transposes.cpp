#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "kernels/read_ahead.hpp"
#include "kernels/simd/simd.hpp"
#include "kernels/simd/vector.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferry::kernels::simd {
namespace {

/// The elements in a block, and so the side of the square that interleaving can transpose.
template <class T>
constexpr std::size_t side_of = block_bytes / sizeof(T);

/// Interleaves vectors lane by lane. Taken in order, the results' first blocks hold the first lane
/// of each vector, then the second lane of each, and so on. Their other blocks do likewise.
template <class D, std::size_t Count>
HWY_INLINE void interleave_all(D tag, std::array<hn::Vec<D>, Count>& vectors) noexcept {
#pragma GCC unroll 4
  for (std::size_t done = 1; done < Count; done *= 2) {
    const auto before = vectors;
#pragma GCC unroll 8
    for (std::size_t i = 0; i < Count / 2; ++i) {
      vectors[2 * i] = hn::InterleaveLower(tag, before[i], before[i + Count / 2]);
      vectors[2 * i + 1] = hn::InterleaveUpper(tag, before[i], before[i + Count / 2]);
    }
  }
}

/// A vector whose blocks start with `Columns` elements each, from rows that lie a side apart.
/// Loading them there costs less than moving them between blocks afterwards.
template <std::size_t Columns, class D, class Rows>
HWY_INLINE hn::Vec<D> load_blocks(D tag, const std::byte* src, Rows rows,
                                  std::size_t row) noexcept {
  using T = hn::TFromD<D>;
  if constexpr (hn::MaxLanes(D()) > side_of<T>) {
    constexpr hn::Half<D> half;
    return hn::Combine(tag, load_blocks<Columns>(half, src, rows, row + hn::MaxLanes(half)),
                       load_blocks<Columns>(half, src, rows, row));
  } else if constexpr (Columns == side_of<T>) {
    return load(tag, src + rows[row]);
  } else {
    std::uint64_t bits = 0;
    std::memcpy(&bits, src + rows[row], Columns * sizeof(T));
    return as<T>(hn::Set(hn::Full128<std::uint64_t>(), bits));
  }
}

/// Reads `Columns` elements of each of `Count` rows. If the rows fill a block, result `j` is column
/// `j`. Otherwise the results hold the columns one after another.
template <class T, std::size_t Count, std::size_t Columns, class Rows>
HWY_INLINE auto load_transposed(const std::byte* src, Rows rows) noexcept {
  using D = hn::FixedTag<T, std::max(Count, side_of<T>)>;
  std::array<hn::Vec<D>, std::min(Count, side_of<T>)> vectors;
#pragma GCC unroll 16
  for (std::size_t row = 0; row < vectors.size(); ++row) {
    vectors[row] = load_blocks<Columns>(D(), src, rows, row);
  }
  interleave_all(D(), vectors);
  return vectors;
}

/// Transposes a matrix in tiles that have `SrcRows` rows of the source and `DstRows` of the
/// destination. It goes along a few rows of the source at a time, which the processor fetches
/// ahead.
template <class T, std::size_t DstRows, std::size_t SrcRows>
void transpose(std::byte* dst, const std::byte* src, const Transposition& matrix) noexcept {
  const auto [dst_rows, src_rows] = matrix;
  for (std::size_t i = 0; i < src_rows.size(); i = next_step(i, SrcRows, src_rows.size())) {
    std::byte* const to = dst + i * sizeof(T);
    for (std::size_t j = 0; j < dst_rows.size(); j = next_step(j, DstRows, dst_rows.size())) {
      const auto columns = load_transposed<T, SrcRows, DstRows>(src + j * sizeof(T), &src_rows[i]);
      const auto* bytes = reinterpret_cast<const std::byte*>(columns.data());
#pragma GCC unroll 16
      for (std::size_t k = 0; k < DstRows; ++k) {
        if constexpr (SrcRows >= side_of<T>) {
          store(to + dst_rows[j + k], columns[k]);
        } else {
          std::memcpy(to + dst_rows[j + k], bytes + k * SrcRows * sizeof(T), SrcRows * sizeof(T));
        }
      }
    }
  }
}

/// The kernel with the largest tiles that fit.
template <class T, std::size_t DstRows = side_of<T>, std::size_t SrcRows = vector_bytes / sizeof(T)>
TransposeKernel choose_transpose(std::size_t dst_rows, std::size_t src_rows) noexcept {
  if constexpr (DstRows > 2) {
    if (dst_rows < DstRows) return choose_transpose<T, DstRows / 2, SrcRows>(dst_rows, src_rows);
  }
  if constexpr (SrcRows > 2) {
    if (src_rows < SrcRows) return choose_transpose<T, DstRows, SrcRows / 2>(dst_rows, src_rows);
  }
  return transpose<T, DstRows, SrcRows>;
}

/// The offsets of rows that lie a cache line apart.
struct RowsOfLines {
  constexpr std::size_t operator[](std::size_t row) const noexcept { return row * cache_line; }
};

// Memory takes scattered writes at full speed only if they are pairs of lines.
template <class T>
void stream_transposed(std::byte* dst, const std::byte* src, const Plane& plane,
                       ReadAhead next) noexcept {
  constexpr Tag<std::uint8_t> bytes;
  constexpr std::int64_t columns = cache_line / sizeof(T);
  constexpr std::int64_t rows = 2 * columns;
  constexpr std::size_t vectors = 2 * cache_line / vector_bytes;
  constexpr std::size_t lanes = vector_bytes / sizeof(T);
  const Axis outer = plane.outer;
  const Axis inner = plane.inner;

  for (std::int64_t i = 0; i < inner.extent; i += rows) {
    for (std::int64_t j = 0; j < outer.extent; j = next_step(j, columns, outer.extent)) {
      // Rows that lie a power of two apart evict each other from the cache, so each line is read
      // from there only once.
      alignas(cache_line) std::array<std::byte, rows * cache_line> lines;
      const std::byte* from = src + i * inner.src_stride + j * width_of<T>;
#pragma GCC unroll 4
      for (std::size_t at = 0; at < lines.size(); at += cache_line, from += inner.src_stride) {
        for (std::size_t part = 0; part < cache_line; part += vector_bytes) {
          store(&lines[at + part], load(bytes, from + part));
        }
      }

      std::byte* to = dst + i * width_of<T> + j * outer.dst_stride;
      for (std::size_t block = 0; block < cache_line; block += block_bytes) {
        std::array<std::array<Vector<T>, side_of<T>>, vectors> parts;
#pragma GCC unroll 8
        for (std::size_t part = 0; part < vectors; ++part) {
          parts[part] = load_transposed<T, lanes, side_of<T>>(
              &lines[part * lanes * cache_line + block], RowsOfLines());
        }
#pragma GCC unroll 16
        for (std::size_t k = 0; k < side_of<T>; ++k, to += outer.dst_stride) {
          next.fetch(2);
#pragma GCC unroll 8
          for (std::size_t part = 0; part < vectors; ++part) {
            store<Store::Streaming>(to + part * vector_bytes, parts[part][k]);
          }
        }
      }
    }
  }
  next.fetch(next.lines_left());
}

template <class T>
void add_transposes_of(KernelSet& kernels) noexcept {
  Shuffles& shuffles = kernels.shuffles[std::countr_zero(sizeof(T))];
  shuffles.choose_transpose = choose_transpose<T>;
  if constexpr (HWY_ARCH_X86) shuffles.stream_transposed = stream_transposed<T>;
}

}  // namespace

template <>
void add_transposes<vector_bytes>(KernelSet& kernels) noexcept {
  add_transposes_of<std::uint8_t>(kernels);
  add_transposes_of<std::uint16_t>(kernels);
  add_transposes_of<std::uint32_t>(kernels);
  add_transposes_of<std::uint64_t>(kernels);
}

}  // namespace ferry::kernels::simd
HWY_AFTER_NAMESPACE();
