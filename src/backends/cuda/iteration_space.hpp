#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include <ferry/detail/small_vector.hpp>
#include <ferry/strided_copy.hpp>

#include "backends/cuda/device/parameters.hpp"
#include "base/function_ref.hpp"

namespace ferry::cuda {

/// All the elements that a kernel is to visit. This class groups adjacent elements into one item
/// for each thread, and cuts the items into launches.
class IterationSpace {
 public:
  /// The sizes of an element on each side. A fill has no source, and gives 0 for it.
  using Sizes = backend::Row;

  /// `row_table` is the device's address of a copy of `rows`, or 0.
  IterationSpace(Addresses origin, std::span<const backend::Axis> axes,
                 std::span<const backend::Row> rows, Sizes sizes, std::uint64_t row_table = 0);

  /// Returns the same memory with each element split into `parts` smaller ones.
  [[nodiscard]] IterationSpace divided(std::int64_t parts) const;

  /// Whether every element's address on each side is a multiple of that side's size in `sizes`.
  [[nodiscard]] bool is_aligned_to(Sizes sizes) const noexcept;

  /// The number of consecutive elements that are adjacent in both the source and the destination.
  [[nodiscard]] std::int64_t run_length() const noexcept;

  /// Calls `launch` until every element has been covered once. `lane_counts` lists the elements
  /// that an item may have, from the most down to 1. Each launch uses the first count that the
  /// alignment and the length of the runs allow.
  void for_each_launch(
      std::span<const std::int64_t> lane_counts,
      detail::FunctionRef<void(const ThreadMap&, std::int64_t lanes)> launch) const;

 private:
  using Launch = detail::FunctionRef<void(const ThreadMap&)>;

  [[nodiscard]] bool runs_are_aligned_to(Sizes sizes, std::size_t first_axis) const noexcept;
  [[nodiscard]] IterationSpace slice(std::size_t axis, std::int64_t first,
                                     std::int64_t count) const;
  [[nodiscard]] IterationSpace grouped(std::int64_t lanes) const;
  [[nodiscard]] IterationSpace tiled() const;
  void cut(Launch launch) const;
  void launch_rows(std::size_t items_in_row, Launch launch) const;

  Addresses origin_;
  detail::SmallVector<backend::Axis, ThreadMap::most_steps> axes_;  // Innermost first; never empty.
  std::span<const backend::Row> rows_;                              // Never empty.
  Sizes sizes_;
  std::uint64_t row_table_;
};

}  // namespace ferry::cuda
