#pragma once

#include <cstddef>
#include <span>

#include <ferry/backend.hpp>

#include "backends/cuda/api.hpp"

/// The fills that the driver can make with no kernel of ours.
namespace ferry::cuda {

/// Whether elements of `size` bytes form one aligned run, and the driver has a memset of that size.
bool can_memset(CUdeviceptr dst, std::span<const backend::Axis> axes, std::size_t size) noexcept;

/// Queues the fill as a memset, and returns whether it could. It can if `can_memset` says so, and
/// also if the element repeats a shorter pattern, as zero does. The caller holds a
/// `Context::Scope`.
bool try_memset(const Api& api, CUstream stream, CUdeviceptr dst,
                std::span<const backend::Axis> axes, std::span<const std::byte> element);

}  // namespace ferry::cuda
