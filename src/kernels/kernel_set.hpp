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

/// Streaming stores go around the cache, which saves reading each line before it is overwritten.
/// Other threads may miss them until `KernelSet::fence`.
enum class Store : std::uint8_t { Cached, Streaming };

/// One element, repeated. It is twice the widest, so that it can be read from any phase.
using Pattern = std::array<std::byte, 2 * widest_element>;

/// Two axes of a copy that changes no dtype.
struct Plane {
  Axis outer;
  Axis inner;
  std::int64_t width;  // The bytes in one element.
};

/// Handles `count` adjacent elements.
using RunKernel = void (*)(std::byte* dst, const std::byte* src, std::size_t count,
                           Store store) noexcept;
using FillKernel = void (*)(std::byte* dst, std::size_t size, const Pattern& pattern,
                            Store store) noexcept;
/// Streams runs of `size` bytes, and fetches `next` between their cache lines.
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

/// Shuffles for one width of element. In each, the destination is dense along the inner axis. They
/// may be null, and `copy_elements` stands in for them.
struct Shuffles {
  static constexpr std::int64_t most_channels = 4;

  /// The source runs backwards along the inner axis.
  PlaneKernel reverse;
  /// A transpose into one dense run, with from 2 to `most_channels` along the inner axis and at
  /// least a cache line along the outer.
  PlaneKernel interleave;
  /// The same out of one dense run, with the axes swapped.
  PlaneKernel deinterleave;
  /// The best kernel for a matrix with those numbers of rows, which are at least 2.
  TransposeKernel (*choose_transpose)(std::size_t dst_rows, std::size_t src_rows) noexcept;
  /// Transposes with streaming stores. The source is dense along the outer axis for at least a
  /// cache line, and the inner axis has at least three lines.
  PlaneKernel stream_transposed;
};

/// Below this, a loop of vectors beats a call of `memcpy` for each run.
inline constexpr std::int64_t short_run_bytes = 1024;

/// The innermost loops, for one instruction set. All accept any alignment.
struct KernelSet {
  std::string_view name;
  RunKernel copy;
  FillKernel fill;
  /// These two are null where there are no streaming stores.
  RunsKernel stream_runs;
  void (*fence)() noexcept;
  /// By source and then destination. A null one is done in two steps: `to_odd`, and on from f32.
  std::array<std::array<RunKernel, castable_dtypes>, castable_dtypes> casts;
  /// To f32 by rounding to odd, with at least 13 bits of mantissa, so that a second rounding to a
  /// narrower float gives what a single one would have. Null for a source that f32 holds exactly.
  std::array<RunKernel, castable_dtypes> to_odd;
  /// For elements of 1, 2, 4 and 8 bytes.
  std::array<Shuffles, 4> shuffles;
  /// For elements of over a cache line and under `short_run_bytes`. It may be null.
  PlaneKernel copy_short_runs;
  /// A streamed transpose goes down strips of the source that are this wide. The rows that it
  /// fetches ahead must fit the cache.
  std::int64_t strip_bytes = 512;
  /// Zero for the portable set.
  std::size_t vector_bytes = 0;

  /// Null for a width that has none.
  [[nodiscard]] const Shuffles* shuffles_for(std::int64_t width) const noexcept {
    const auto bytes = static_cast<std::size_t>(width);
    const auto index = static_cast<std::size_t>(std::countr_zero(bytes));
    return std::has_single_bit(bytes) && index < shuffles.size() ? &shuffles[index] : nullptr;
  }
};

/// How far an address lies into its cache line.
inline std::int64_t skew_of(const std::byte* address) noexcept {
  return static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(address) % cache_line);
}

constexpr std::size_t index_of(DType dtype) noexcept { return static_cast<std::size_t>(dtype); }

/// The sets that this processor can run, from the portable one to the fastest.
std::span<const KernelSet> supported_kernel_sets() noexcept;

}  // namespace ferry::kernels
