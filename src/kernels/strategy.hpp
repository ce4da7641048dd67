#pragma once

#include <cstddef>

#include "base/function_ref.hpp"
#include "kernels/machine.hpp"

namespace ferry::kernels {

/// Estimates the cost of one copy, and from that chooses its kind of store and its number of
/// threads.
class CopyStrategy {
 public:
  using Body = detail::FunctionRef<void(std::size_t first, std::size_t last)>;

  /// The properties that make a copy slower than a plain copy of as many bytes.
  struct Difficulty {
    bool casts;
    bool scatters;  ///< The copy has no long runs.
  };

  /// `read` and `written` count bytes.
  CopyStrategy(const Machine& machine, std::size_t read, std::size_t written,
               Difficulty difficulty = {}) noexcept
      : machine_(machine),
        work_((read + written) *
              (1U + (difficulty.casts ? 2U : 0U) + (difficulty.scatters ? 2U : 0U))),
        fits_core_(read + written < machine.core_bytes),
        // Scattered accesses slow down at the first misses, long before the cache is full.
        exceeds_cache_(read + written > machine.cache_bytes / (difficulty.scatters ? 2 : 1)) {}

  [[nodiscard]] bool exceeds_cache() const noexcept { return exceeds_cache_; }

  [[nodiscard]] Store store() const noexcept {
    return exceeds_cache() && machine_.kernels->fence ? Store::Streaming : Store::Cached;
  }

  /// Whether the calling thread should do the whole copy, with ordinary stores.
  [[nodiscard]] bool is_small() const noexcept {
    return work_ < 2 * machine_.thread_bytes && !exceeds_cache();
  }

  /// Divides the work into `count` equal pieces, and calls `body(first, last)` for ranges that
  /// cover them, on as many threads as are worthwhile. All stores are visible when this returns.
  void share(std::size_t count, Body body) const noexcept;

 private:
  const Machine& machine_;
  std::size_t work_;  // A rough estimate, in the bytes of a plain copy that would take as long.
  bool fits_core_;
  bool exceeds_cache_;
};

/// Returns the machine to use for one part of a copy of `whole` bytes. If the whole copy overflows
/// the cache, the result has no cache, so that the part gets streaming stores too.
inline Machine for_part_of(Machine machine, std::size_t whole) noexcept {
  if (CopyStrategy(machine, whole, whole).exceeds_cache()) machine.cache_bytes = 0;
  return machine;
}

}  // namespace ferry::kernels
