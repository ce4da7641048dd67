#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/machine.hpp"

namespace ferry::kernels {

/// Starts to bring a line into the second-level cache. The address need not be valid.
inline void prefetch(const std::byte* base, std::int64_t offset) noexcept {
  const std::uintptr_t address =
      reinterpret_cast<std::uintptr_t>(base) + static_cast<std::uintptr_t>(offset);
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a pointer may not be moved out of its array
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
  // Without this, GCC takes a function that only prefetches to have no effect, and drops its calls.
  asm volatile("");
}

/// The cache lines that a block reads, as offsets from its first element, in memory order. Lines
/// beyond a generous limit are left out.
class Footprint {
 public:
  Footprint(std::span<const Axis> axes, std::int64_t element_size) noexcept;

  [[nodiscard]] std::span<const std::int64_t> lines() const noexcept {
    return std::span(lines_).first(count_);
  }

 private:
  std::array<std::int64_t, 2 * largest_tile / cache_line> lines_;
  std::size_t count_ = 0;
};

/// Prefetches the next block a little at a time while the current block is written. The processor
/// cannot predict such scattered reads, and issuing them all at once would stall the writes.
class ReadAhead {
 public:
  ReadAhead() noexcept = default;
  ReadAhead(const std::byte* block, std::span<const std::int64_t> lines) noexcept
      : block_(block), lines_(lines) {}

  [[nodiscard]] std::size_t lines_left() const noexcept { return lines_.size(); }

  /// Removes up to `count` lines, and returns them for the caller to fetch.
  [[nodiscard]] ReadAhead take(std::size_t count) noexcept {
    const std::span taken = lines_.first(std::min(count, lines_.size()));
    lines_ = lines_.subspan(taken.size());
    return {block_, taken};
  }

  void fetch(std::size_t count) noexcept {
    for (const std::int64_t line : take(count).lines_) prefetch(block_, line);
  }

 private:
  const std::byte* block_ = nullptr;
  std::span<const std::int64_t> lines_;
};

}  // namespace ferry::kernels
