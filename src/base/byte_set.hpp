#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include <ferry/detail/layout.hpp>

#include "base/range_map.hpp"

namespace ferry::detail {

/// The bytes that some work touches: a range, or the *runs* (stretches of adjacent bytes) of a
/// strided or indexed view. Most work never needs the list of runs, so it is made on first use, and
/// the calls that use it may throw `std::bad_alloc`. Copies of a set share the list, and any thread
/// may use them.
class ByteSet {
 public:
  /// A set with more runs than this is known only by its bounds.
  static constexpr std::size_t most_runs = 65536;

  ByteSet(Range range) noexcept : bounds_(range) {}
  ByteSet(std::uint64_t begin, std::uint64_t end) noexcept : bounds_{begin, end} {}

  /// Returns an inexact set, which holds an unknown part of `bounds`.
  static ByteSet within(Range bounds) noexcept;
  /// Returns the bytes of a layout's elements. The layout must not be empty. Each element has
  /// `width` bytes, and position 0 is at `offset`.
  static ByteSet of(const Layout& layout, std::size_t width, std::uint64_t offset);
  /// As `of`, for only these indices along the first axis. `rows` must not be empty.
  static ByteSet of_rows(const Layout& layout, std::size_t width, std::uint64_t offset,
                         std::span<const std::int64_t> rows);

  [[nodiscard]] Range bounds() const noexcept { return bounds_; }
  /// The calls below treat an inexact set as if it held all of its bounds.
  [[nodiscard]] bool is_exact() const noexcept { return exact_; }
  [[nodiscard]] bool has_gaps() const noexcept { return runs_ != nullptr; }
  /// Returns an upper bound on the number of runs.
  [[nodiscard]] std::size_t run_count() const noexcept;

  [[nodiscard]] ByteSet shifted(std::uint64_t distance) const noexcept {
    ByteSet result = *this;
    result.bounds_ = {bounds_.begin + distance, bounds_.end + distance};
    result.origin_ += distance;
    return result;
  }
  [[nodiscard]] ByteSet clipped(Range window) const noexcept {
    ByteSet result = *this;
    result.bounds_ = bounds_ & window;
    return result;
  }

  /// Returns the first run within `window`, or an empty range if there is none.
  [[nodiscard]] Range first_run_in(Range window) const {
    return runs_ ? search(window & bounds_) : window & bounds_;
  }

  /// Visits the runs in order. Adjacent runs have been merged.
  template <class Visit>
  void for_each_run(Visit visit) const {
    for (Range run = first_run_in(bounds_); !run.empty();
         run = first_run_in({run.end, bounds_.end})) {
      visit(run);
    }
  }

  /// Costs two searches for each run of the set that has fewer.
  [[nodiscard]] bool intersects(const ByteSet& other) const;

 private:
  struct Pattern;
  class Runs;

  [[nodiscard]] Range search(Range window) const;
  /// Whether `other` has no gaps and holds this set's first byte. That proves an intersection
  /// without listing the runs.
  [[nodiscard]] bool starts_in(const ByteSet& other) const noexcept;

  Range bounds_;
  std::shared_ptr<const Runs> runs_;  // Null if the set has no gaps.
  std::uint64_t origin_ = 0;          // Where the first of `runs_` starts.
  bool exact_ = true;
};

}  // namespace ferry::detail
