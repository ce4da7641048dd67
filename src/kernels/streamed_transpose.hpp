#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/kernel_set.hpp"
#include "kernels/strategy.hpp"

namespace ferry::kernels {

/// Makes a copy with streaming stores if it consists of transposes of large matrices, and returns
/// whether it did. The copy must exceed the cache and change no dtype. Axes are in order of the
/// destination's rising strides.
bool try_streamed_transpose(const KernelSet& kernels, const CopyStrategy& strategy, std::byte* dst,
                            const std::byte* src, std::span<const Axis> axes,
                            std::int64_t width) noexcept;

}  // namespace ferry::kernels
