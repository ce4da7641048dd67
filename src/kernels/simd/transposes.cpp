#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "kernels/simd/interleave.hpp"
#include "kernels/simd/simd.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferry::kernels::simd {
namespace {

/// Loads a vector in which each block starts with `Columns` elements of one row. The rows lie
/// `side_of<T>` apart. Loading the elements there costs less than moving them between blocks
/// afterwards.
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
  std::array<hn::Vec<D>, std::min(Count, side_of<T>)> vectors{};
#pragma GCC unroll 16
  for (std::size_t row = 0; row < vectors.size(); ++row) {
    vectors[row] = load_blocks<Columns>(D(), src, rows, row);
  }
  interleave_all(D(), vectors);
  return vectors;
}

/// Transposes a matrix in tiles that have `SrcRows` rows of the source and `DstRows` of the
/// destination. The loop goes along a few rows of the source at a time, which the processor can
/// prefetch.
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

/// Returns the kernel with the largest tiles that fit.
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

template <class T>
void add_transposes_of(KernelSet& kernels) noexcept {
  kernels.shuffles[std::countr_zero(sizeof(T))].choose_transpose = choose_transpose<T>;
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
