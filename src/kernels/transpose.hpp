#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/kernel_set.hpp"

namespace ferry::kernels {

/// Makes a copy as a series of transposes if each side has adjacent elements, and returns whether
/// it did. The arguments are those of `rearrange`.
bool try_transpose(const Shuffles& shuffles, std::byte* dst, const std::byte* src,
                   std::span<const Axis> axes, std::int64_t width) noexcept;

}  // namespace ferry::kernels
