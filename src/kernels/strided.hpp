#pragma once

#include <cstddef>

#include <ferry/strided_copy.hpp>

#include "kernels/machine.hpp"

namespace ferry::kernels {

/// The `copy_strided` of kernels.hpp, for a given machine.
void copy_strided(const Machine& machine, std::byte* dst, const std::byte* src,
                  const backend::StridedCopy& copy) noexcept;

}  // namespace ferry::kernels
