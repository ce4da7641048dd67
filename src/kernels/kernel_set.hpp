#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include <ferry/strided_copy.hpp>

namespace ferry::kernels {

using backend::Axis;

class ReadAhead;

inline constexpr std::size_t cache_line = 64;
inline constexpr std::size_t widest_element = 16;
inline constexpr std::size_t castable_dtypes = static_cast<std::size_t>(DType::F8E8M0) + 1;

/// Streaming stores bypass the cache, which saves reading each line before it is overwritten. Other
/// threads may not see them until `KernelSet::fence`.
enum class Store : std::uint8_t { Cached, Streaming };

/// One element, repeated. A pattern is twice the widest element, so that a widest element's worth
/// can be read from any offset within the first.
using Pattern = std::array<std::byte, 2 * widest_element>;

/// Two axes of a copy that changes no dtype.
struct Plane {
  Axis outer;
  Axis inner;
  std::int64_t width;  // The bytes in one element.
};

/// Copies or casts `count` adjacent elements.
using RunKernel = void (*)(std::byte* dst, const std::byte* src, std::size_t count,
                           Store store) noexcept;
using FillKernel = void (*)(std::byte* dst, std::size_t size, const Pattern& pattern,
                            Store store) noexcept;
/// Copies runs of `size` bytes with streaming stores, and prefetches `next` between their cache
/// lines.
using RunsKernel = void (*)(std::byte* dst, const std::byte* src, std::size_t size, Axis runs,
                            ReadAhead next) noexcept;
using PlaneKernel = void (*)(std::byte* dst, const std::byte* src, const Plane& plane) noexcept;

/// A matrix to be transposed, whose rows may lie anywhere. Element `j` of the source's row `i`
/// becomes element `i` of the destination's row `j`. Each list has its rows' offsets in bytes.
struct Transposition {
  std::span<const std::int64_t> dst_rows;
  std::span<const std::int64_t> src_rows;
};
using TransposeKernel = void (*)(std::byte* dst, const std::byte* src,
                                 const Transposition& matrix) noexcept;

/// The shuffle kernels for one width of element. Each needs a destination that is dense along the
/// inner axis. Any may be null, and `copy_elements` is then used instead.
struct Shuffles {
  static constexpr std::int64_t most_channels = 4;

  /// For a source that runs backwards along the inner axis.
  PlaneKernel reverse;
  /// Transposes into one dense run. The inner axis has from 2 to `most_channels` elements, and the
  /// outer axis at least a cache line.
  PlaneKernel interleave;
  /// Transposes out of one dense run. The limits are those of `interleave`, with the axes swapped.
  PlaneKernel deinterleave;
  /// Returns the best kernel for a matrix with these numbers of rows, which must be at least 2.
  TransposeKernel (*choose_transpose)(std::size_t dst_rows, std::size_t src_rows) noexcept;
  /// Transposes with streaming stores. The source is dense along the outer axis for at least a
  /// cache line, and the inner axis has at least three lines.
  PlaneKernel stream_transposed;
};

/// Below this size, a loop of vectors is faster than a call of `memcpy` for each run.
inline constexpr std::int64_t short_run_bytes = 1024;

/// The innermost loops, for one instruction set. All accept any alignment.
struct KernelSet {
  std::string_view name;
  RunKernel copy;
  FillKernel fill;
  /// `stream_runs` and `fence` are null if the set has no streaming stores.
  RunsKernel stream_runs;
  void (*fence)() noexcept;
  /// Indexed by source dtype and then destination dtype. A null entry means a cast in two steps: to
  /// f32, by `to_odd` if that is set, and then from f32.
  std::array<std::array<RunKernel, castable_dtypes>, castable_dtypes> casts;
  /// Casts to f32 by rounding to odd, with at least 13 bits of mantissa. A second rounding to a
  /// narrower float then gives what a single rounding would have. Null for a source that f32 holds
  /// exactly.
  std::array<RunKernel, castable_dtypes> to_odd;
  /// For elements of 1, 2, 4 and 8 bytes.
  std::array<Shuffles, 4> shuffles;
  /// For elements of over a cache line and under `short_run_bytes`. It may be null.
  PlaneKernel copy_short_runs;
  /// A streamed transpose goes down strips of the source that are this wide. The rows that it
  /// prefetches must fit the cache.
  std::int64_t strip_bytes = 512;
  /// Zero for the portable set.
  std::size_t vector_bytes = 0;

  /// Returns null for a width that has no shuffles.
  [[nodiscard]] const Shuffles* shuffles_for(std::int64_t width) const noexcept {
    const auto bytes = static_cast<std::size_t>(width);
    const auto index = static_cast<std::size_t>(std::countr_zero(bytes));
    return std::has_single_bit(bytes) && index < shuffles.size() ? &shuffles[index] : nullptr;
  }
};

/// Returns the offset of an address within its cache line.
inline std::int64_t skew_of(const std::byte* address) noexcept {
  return static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(address) % cache_line);
}

constexpr std::size_t index_of(DType dtype) noexcept { return static_cast<std::size_t>(dtype); }

/// Returns the sets that this processor can run, from the portable set to the fastest.
std::span<const KernelSet> supported_kernel_sets() noexcept;

}  // namespace ferry::kernels
