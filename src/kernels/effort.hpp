#pragma once

#include <cstddef>

#include "base/function_ref.hpp"
#include "kernels/machine.hpp"

namespace ferry::kernels {

/// How one copy is spread over a machine.
class Effort {
 public:
  using Body = detail::FunctionRef<void(std::size_t first, std::size_t last)>;

  /// What makes a copy dearer than a plain one of as many bytes.
  struct Burden {
    bool casts;
    bool scatters;  ///< It has no long runs.
  };

  /// `read` and `written` count bytes.
  Effort(const Machine& machine, std::size_t read, std::size_t written, Burden burden = {}) noexcept
      : machine_(machine),
        work_((read + written) * (1U + (burden.casts ? 2U : 0U) + (burden.scatters ? 2U : 0U))),
        fits_core_(read + written < machine.core_bytes),
        // Scattered accesses suffer from the first misses, long before the cache is full.
        exceeds_cache_(read + written > machine.cache_bytes / (burden.scatters ? 2 : 1)) {}

  [[nodiscard]] bool exceeds_cache() const noexcept { return exceeds_cache_; }

  [[nodiscard]] Store store() const noexcept {
    return exceeds_cache() && machine_.kernels->fence ? Store::Streaming : Store::Cached;
  }

  /// Whether the calling thread does it all, with ordinary stores.
  [[nodiscard]] bool is_small() const noexcept {
    return work_ < 2 * machine_.thread_bytes && !exceeds_cache();
  }

  /// Calls `body(first, last)` for ranges that cover `count` equal pieces of the work, on as many
  /// threads as pay. All stores are visible when it returns.
  void share(std::size_t count, Body body) const noexcept;

 private:
  const Machine& machine_;
  std::size_t work_;  // A rough guess, in bytes of a plain copy.
  bool fits_core_;
  bool exceeds_cache_;
};

/// The machine as one part of a copy of `whole` bytes finds it: with no cache, if those overflow
/// it.
inline Machine for_part_of(Machine machine, std::size_t whole) noexcept {
  if (Effort(machine, whole, whole).exceeds_cache()) machine.cache_bytes = 0;
  return machine;
}

}  // namespace ferry::kernels
