#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include <ferry/detail/layout.hpp>

#include "base/range_map.hpp"

namespace ferry::detail {

/// The bytes that some work touches: a range, or the runs of a strided or indexed view. Runs are
/// listed only when first asked for, which most work never needs, so the calls that look at them
/// may throw `std::bad_alloc`. Copies share the list, and any thread may use them.
class ByteSet {
 public:
  /// A set with more runs than this is known only by its bounds.
  static constexpr std::size_t most_runs = 65536;

  ByteSet(Range range) noexcept : bounds_(range) {}
  ByteSet(std::uint64_t begin, std::uint64_t end) noexcept : bounds_{begin, end} {}

  /// Some of the bytes in `bounds`, though it is not known which.
  static ByteSet within(Range bounds) noexcept;
  /// The elements of a layout that has some. Each has `width` bytes, and position 0 is at `offset`.
  static ByteSet of(const Layout& layout, std::size_t width, std::uint64_t offset);
  /// The same, for only these indices along its first axis. There is at least one.
  static ByteSet of_rows(const Layout& layout, std::size_t width, std::uint64_t offset,
                         std::span<const std::int64_t> rows);

  [[nodiscard]] Range bounds() const noexcept { return bounds_; }
  /// If it is not exact, the calls below take it to be all of its bounds.
  [[nodiscard]] bool is_exact() const noexcept { return exact_; }
  [[nodiscard]] bool has_gaps() const noexcept { return runs_ != nullptr; }
  /// At least the number of its runs.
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

  /// Its first run within `window`, which is empty if it has none there.
  [[nodiscard]] Range first_run_in(Range window) const {
    return runs_ ? search(window & bounds_) : window & bounds_;
  }

  /// Visits its runs in order. No two of them touch.
  template <class Visit>
  void for_each_run(Visit visit) const {
    for (Range run = first_run_in(bounds_); !run.empty();
         run = first_run_in({run.end, bounds_.end})) {
      visit(run);
    }
  }

  /// Costs two searches for each run of whichever has fewer.
  [[nodiscard]] bool intersects(const ByteSet& other) const;

 private:
  struct Pattern;
  class Runs;

  [[nodiscard]] Range search(Range window) const;
  /// Whether the two have a byte in common that can be found without listing the runs.
  [[nodiscard]] bool starts_in(const ByteSet& other) const noexcept;

  Range bounds_;
  std::shared_ptr<const Runs> runs_;  // Null if it has no gaps.
  std::uint64_t origin_ = 0;          // Where the first of `runs_` starts.
  bool exact_ = true;
};

}  // namespace ferry::detail
