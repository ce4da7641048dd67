#pragma once

#include <cstddef>

#include "kernels/machine.hpp"

namespace ferry::kernels {

/// The `copy_bytes` of kernels.hpp, for a given machine.
void copy_bytes(const Machine& machine, std::byte* dst, const std::byte* src,
                std::size_t size) noexcept;

}  // namespace ferry::kernels
