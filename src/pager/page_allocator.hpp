#pragma once

#include <cstddef>
#include <memory>
#include <optional>

#include <ferry/detail/fwd.hpp>

#include "memory/pool.hpp"
#include "pager/deferring_mutex.hpp"

namespace ferry::detail {

class OpenDevice;

/// Allocates a pager's memory in one location.
///
/// On a GPU, allocating and freeing are slow, and may wait for all the GPU's work. So there the
/// budget is reserved as an arena, from which pages are cut. Elsewhere each page has its own
/// allocation.
class PageAllocator {
 public:
  /// The arena grows by at most `largest_step` at a time, unless a page is larger.
  PageAllocator(OpenDevice& device, MemoryLocation location, std::size_t budget,
                std::size_t largest_step = SIZE_MAX);

  /// These keep the total size of the pages that may need memory, which sets the arena's full size.
  void add_page(std::size_t size) noexcept;
  void remove_page(std::size_t size) noexcept;

  /// Returns null if the arena cannot grow further, and has no gap that is large enough.
  std::shared_ptr<Storage> try_allocate(std::size_t size);
  /// Like `try_allocate`, but lets the arena outgrow the budget. Throws `OutOfMemory`.
  std::shared_ptr<Storage> allocate(std::size_t size);

  /// Grows the arena by one step, if it is not at its full size and has less than half a step free
  /// beyond `used`. Releases the pager's lock meanwhile. If the device refuses, a later `allocate`
  /// reports that. Returns whether it tried to grow.
  bool grow_ahead(std::unique_lock<DeferringMutex>& held, std::size_t used) noexcept;
  /// Whether another thread is in `grow_ahead`.
  [[nodiscard]] bool is_growing() const noexcept { return coming_bytes_ > 0; }
  /// Whether the pages are larger in total than the budget.
  [[nodiscard]] bool overflows() const noexcept { return page_bytes_ > budget_; }

 private:
  std::shared_ptr<Storage> allocate(std::size_t size, bool must_succeed);
  std::optional<Pool::Block> grow(std::size_t size, bool must_succeed);
  [[nodiscard]] std::size_t lacking_bytes() const;
  [[nodiscard]] std::size_t full_size() const noexcept;
  [[nodiscard]] std::size_t aligned(std::size_t size) const noexcept;

  OpenDevice& device_;
  const MemoryLocation location_;
  const std::size_t budget_;
  const std::size_t largest_step_;
  std::optional<Pool::Arena> arena_;
  std::size_t page_bytes_ = 0;
  std::size_t aligned_page_bytes_ = 0;
  std::size_t coming_bytes_ = 0;
  bool was_refused_ = false;  // The device had no memory to grow the arena further.
};

}  // namespace ferry::detail
