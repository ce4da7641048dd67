#pragma once

#include <array>
#include <cstddef>

#include "kernels/simd/vector.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferry::kernels::simd::inline HWY_NAMESPACE {

/// The number of elements in a block, which is the side of the square that interleaving can
/// transpose.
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

}  // namespace ferry::kernels::simd::inline HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
