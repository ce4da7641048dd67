#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include <ferry/detail/small_vector.hpp>
#include <ferry/strided_copy.hpp>

#include "backends/cuda/device/parameters.hpp"
#include "base/function_ref.hpp"

namespace ferry::cuda {

/// The elements that a kernel is to visit, however many. This is where they are grouped into each
/// thread's item, and cut into launches.
class Sweep {
 public:
  /// The sizes of an element on each side. A fill has no source, and gives 0 for it.
  using Sizes = backend::Row;

  /// `row_table` is the device's address of a copy of `rows`, or 0.
  Sweep(Addresses origin, std::span<const backend::Axis> axes, std::span<const backend::Row> rows,
        Sizes sizes, std::uint64_t row_table = 0);

  /// The same memory with each element taken as `parts` smaller ones.
  [[nodiscard]] Sweep divided(std::int64_t parts) const;

  /// Whether every element's address on each side is a multiple of that side's size in `sizes`.
  [[nodiscard]] bool is_aligned_to(Sizes sizes) const noexcept;

  /// How many elements at a time lie side by side on both sides.
  [[nodiscard]] std::int64_t run_length() const noexcept;

  /// Calls `launch` until every element has been covered once. Each call has items of the first of
  /// `lane_counts` adjacent elements that suits. The last of those is 1.
  void for_each_launch(std::span<const std::int64_t> lane_counts,
                       detail::FunctionRef<void(const Walk&, std::int64_t lanes)> launch) const;

 private:
  using Launch = detail::FunctionRef<void(const Walk&)>;

  [[nodiscard]] bool runs_are_aligned_to(Sizes sizes, std::size_t first_axis) const noexcept;
  [[nodiscard]] Sweep slice(std::size_t axis, std::int64_t first, std::int64_t count) const;
  [[nodiscard]] Sweep grouped(std::int64_t lanes) const;
  [[nodiscard]] Sweep tiled() const;
  void cut(Launch launch) const;
  void walk_rows(std::size_t items_in_row, Launch launch) const;

  Addresses origin_;
  detail::SmallVector<backend::Axis, Walk::most_steps> axes_;  // Innermost first; never empty.
  std::span<const backend::Row> rows_;                         // Never empty.
  Sizes sizes_;
  std::uint64_t row_table_;
};

}  // namespace ferry::cuda
