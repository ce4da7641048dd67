#pragma once

#include <cstddef>
#include <string_view>

#include "kernels/kernel_set.hpp"

namespace ferry::kernels {

/// What the kernels know of the processor. Tests make up small machines, on which a few kilobytes
/// take the paths that are meant for gigabytes.
struct Machine {
  const KernelSet* kernels;
  std::size_t threads;
  /// The least *traffic* (bytes read plus bytes written) that may justify another thread.
  std::size_t thread_bytes;
  /// The most traffic after which the destination may still be in the cache.
  std::size_t cache_bytes;
  /// The most bytes that a block of a strided copy takes on either side. At most `largest_tile`.
  std::size_t tile_bytes;
  /// The most traffic that one core's own cache holds. Beyond this, a second thread always helps.
  std::size_t core_bytes = 0;

  static const Machine& host() noexcept;
};

inline constexpr std::size_t largest_tile = std::size_t{32} << 10U;

/// Returns the set named `cap`, in any letter case, or else the fastest.
const KernelSet& choose_kernel_set(std::span<const KernelSet> sets, std::string_view cap) noexcept;

}  // namespace ferry::kernels
