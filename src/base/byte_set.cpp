#include "base/byte_set.hpp"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <mutex>
#include <utility>
#include <vector>

#include "base/checked.hpp"
#include "base/parking.hpp"

namespace ferry::detail {

/// Describes runs of equal length without listing them. From each of `starts`, the `steps` span a
/// grid, and a run begins at each point of the grid.
struct ByteSet::Pattern {
  struct Step {
    std::uint64_t count;
    std::uint64_t stride;
  };

  /// Describes a layout's axes from `first_axis` on.
  Pattern(const Layout& layout, std::size_t width, std::uint64_t offset, std::size_t first_axis)
      : lowest(offset + as_size(layout.origin) * width), length(width) {
    for (std::size_t axis = first_axis; axis < layout.shape.rank(); ++axis) {
      const std::int64_t extent = layout.shape[axis];
      if (extent > 1) add_axis(extent, layout.strides[axis] * as_signed(width));
    }
  }

  void add_axis(std::int64_t extent, std::int64_t stride) {
    if (stride < 0) lowest -= as_size(-stride * (extent - 1));
    if (stride != 0) steps.push_back({as_size(extent), as_size(std::abs(stride))});
  }

  /// Turns the steps that leave no gap into longer runs.
  void merge_steps() {
    std::ranges::sort(steps, {}, &Step::stride);
    Step* step = steps.begin();
    for (; step != steps.end() && step->stride <= length; ++step) {
      length += (step->count - 1) * step->stride;
    }
    if (step != steps.begin()) steps.truncate(std::copy(step, steps.end(), steps.begin()));
  }

  /// Returns an upper bound, because runs that touch or repeat are counted separately. The count
  /// stops just past `most_runs`.
  [[nodiscard]] std::size_t count_runs(std::size_t start_count) const noexcept {
    constexpr std::uint64_t too_many = most_runs + 1;
    std::uint64_t count = std::min<std::uint64_t>(start_count, too_many);
    for (const Step& step : steps)
      count = std::min(count * std::min(step.count, too_many), too_many);
    return count;
  }

  /// Returns the distance from the lowest byte of one start's runs to the end of the highest.
  [[nodiscard]] std::uint64_t reach() const noexcept {
    std::uint64_t bytes = length;
    for (const Step& step : steps) bytes += (step.count - 1) * step.stride;
    return bytes;
  }

  /// Returns the runs in order, as offsets from `lowest`, with adjacent runs merged.
  [[nodiscard]] std::vector<Range> list(std::size_t count) const {
    std::vector<Range> runs;
    runs.reserve(count);
    if (starts.empty()) runs.push_back({0, length});
    for (const std::uint64_t start : starts) runs.push_back({start, start + length});
    std::ranges::sort(runs, {}, &Range::begin);
    for (const auto [repeats, stride] : steps) {
      const std::size_t period = runs.size();
      for (std::size_t i = 0; i < (repeats - 1) * period; ++i) {
        runs.push_back({runs[i].begin + stride, runs[i].end + stride});
      }
    }
    if (!std::ranges::is_sorted(runs, {}, &Range::begin))
      std::ranges::sort(runs, {}, &Range::begin);

    std::size_t last = 0;
    for (const Range run : runs) {
      if (run.begin > runs[last].end) runs[++last].begin = run.begin;
      runs[last].end = run.end;
    }
    runs.resize(last + 1);
    return runs;
  }

  std::uint64_t lowest;
  std::uint64_t length;
  SmallVector<Step, 4> steps;
  SmallVector<std::uint64_t, 4> starts;  // Offsets from `lowest`. Empty means a single start at 0.
};

namespace {

bool are_evenly_spaced(std::span<const std::int64_t> rows) noexcept {
  const auto uneven = [&](std::int64_t row, std::int64_t next) {
    return next - row != rows[1] - rows[0];
  };
  return std::ranges::adjacent_find(rows, uneven) == rows.end();
}

}  // namespace

class ByteSet::Runs {
 public:
  explicit Runs(Pattern&& pattern, std::size_t count) noexcept
      : pattern_(std::move(pattern)), count_(count) {}

  /// Returns the set for a pattern whose steps have been merged, and whose last run ends at `end`.
  static ByteSet make(Pattern&& pattern, std::size_t count, std::uint64_t end) {
    ByteSet set(pattern.lowest, end);
    set.exact_ = count <= most_runs;
    if (count > 1 && set.exact_) {
      set.origin_ = pattern.lowest;
      set.runs_ = std::make_shared<Runs>(std::move(pattern), count);
    }
    return set;
  }
  static ByteSet make(Pattern&& pattern) {
    pattern.merge_steps();
    const std::size_t count = pattern.count_runs(1);
    const std::uint64_t end = pattern.lowest + pattern.reach();
    return make(std::move(pattern), count, end);
  }

  [[nodiscard]] std::size_t count() const noexcept { return count_; }

  [[nodiscard]] std::span<const Range> list() const {
    if (!is_listed_.load(std::memory_order_acquire)) {
      const std::lock_guard lock(listing_);
      if (list_.empty()) list_ = pattern_.list(count_);
      is_listed_.store(true, std::memory_order_release);
    }
    return list_;
  }

 private:
  const Pattern pattern_;
  const std::size_t count_;
  mutable SpinLock listing_;
  mutable std::atomic<bool> is_listed_ = false;
  mutable std::vector<Range> list_;
};

ByteSet ByteSet::within(Range bounds) noexcept {
  ByteSet set(bounds);
  set.exact_ = false;
  return set;
}

ByteSet ByteSet::of(const Layout& layout, std::size_t width, std::uint64_t offset) {
  return Runs::make(Pattern(layout, width, offset, 0));
}

ByteSet ByteSet::of_rows(const Layout& layout, std::size_t width, std::uint64_t offset,
                         std::span<const std::int64_t> rows) {
  Pattern pattern(layout, width, offset, 1);
  const std::int64_t pitch = layout.shape[0] > 1 ? layout.strides[0] * as_signed(width) : 0;
  // A negative offset wraps around as an unsigned number, so the sum is still right.
  if (are_evenly_spaced(rows)) {
    pattern.lowest += as_size(rows[0] * pitch);
    if (rows.size() > 1) pattern.add_axis(std::ssize(rows), (rows[1] - rows[0]) * pitch);
    return Runs::make(std::move(pattern));
  }
  pattern.merge_steps();
  const std::size_t count = pattern.count_runs(rows.size());
  if (count > most_runs) return within(of(layout, width, offset).bounds());

  const auto [least, greatest] = std::ranges::minmax(rows);
  const std::int64_t lowest_row = pitch < 0 ? greatest : least;
  pattern.lowest += as_size(lowest_row * pitch);
  pattern.starts.reserve(rows.size());
  for (const std::int64_t row : rows) pattern.starts.push_back(as_size((row - lowest_row) * pitch));
  const std::uint64_t end =
      pattern.lowest + as_size((greatest - least) * std::abs(pitch)) + pattern.reach();
  return Runs::make(std::move(pattern), count, end);
}

std::size_t ByteSet::run_count() const noexcept { return runs_ ? runs_->count() : 1; }

Range ByteSet::search(Range window) const {
  if (window.empty()) return {};
  const std::span<const Range> runs = runs_->list();
  const auto run = std::ranges::upper_bound(runs, window.begin - origin_, {}, &Range::end);
  // The last run ends at the upper bound, so the search has found a run.
  return Range{origin_ + run->begin, origin_ + run->end} & window;
}

bool ByteSet::starts_in(const ByteSet& other) const noexcept {
  return runs_ && !other.runs_ && (bounds_ & other.bounds_).contains({origin_, origin_ + 1});
}

bool ByteSet::intersects(const ByteSet& other) const {
  Range rest = bounds_ & other.bounds_;
  if (rest.empty()) return false;
  if (starts_in(other) || other.starts_in(*this)) return true;
  for (Range mine = first_run_in(rest); !mine.empty(); mine = first_run_in(rest)) {
    const Range theirs = other.first_run_in({mine.begin, rest.end});
    if (theirs.empty()) return false;
    if (theirs.begin < mine.end) return true;
    rest.begin = theirs.begin;
  }
  return false;
}

}  // namespace ferry::detail
