#pragma once

#include <cstddef>

#include "kernels/kernel_set.hpp"

/// Kernels written with Highway. They are compiled once for each size of vector: 16 bytes for NEON,
/// 32 for AVX2 and 64 for AVX-512. Each function replaces some of a set's kernels, and may be
/// called only on a processor that has those instructions.
namespace ferry::kernels::simd {

template <std::size_t VectorBytes>
void add_streams(KernelSet& kernels) noexcept;
template <std::size_t VectorBytes>
void add_casts(KernelSet& kernels) noexcept;
template <std::size_t VectorBytes>
void add_shuffles(KernelSet& kernels) noexcept;
template <std::size_t VectorBytes>
void add_transposes(KernelSet& kernels) noexcept;
template <std::size_t VectorBytes>
void add_streamed_transposes(KernelSet& kernels) noexcept;

}  // namespace ferry::kernels::simd
