#pragma once

#include <cstddef>

#include "kernels/kernel_set.hpp"

/// Kernels in plain C++. They run anywhere, and the other sets use them where they have no kernel
/// of their own.
namespace ferry::kernels::portable {

KernelSet kernel_set() noexcept;

void add_casts(KernelSet& kernels) noexcept;

/// Copies a plane one element at a time, whatever its strides and width.
void copy_elements(std::byte* dst, const std::byte* src, const Plane& plane) noexcept;

}  // namespace ferry::kernels::portable
