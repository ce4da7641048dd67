#pragma once

#include <cstddef>
#include <memory>
#include <optional>

#include <ferry/detail/fwd.hpp>

#include "memory/pool.hpp"
#include "pager/deferring_mutex.hpp"

namespace ferry::detail {

class OpenDevice;

/// A pager's memory in one location.
///
/// On a GPU, allocating and freeing are slow and may wait for all its work. So there the budget is
/// set aside in an arena, which the pages divide. Elsewhere each page has an allocation of its own.
class PageAllocator {
 public:
  /// The arena grows by at most `largest_step` at a time, unless a page is larger.
  PageAllocator(OpenDevice& device, MemoryLocation location, std::size_t budget,
                std::size_t largest_step = SIZE_MAX);

  /// Takes note of a page that may come to need memory, and of one that no longer will.
  void add_page(std::size_t size) noexcept;
  void remove_page(std::size_t size) noexcept;

  /// Null if the arena has its full size, and no gap in it is large enough.
  std::shared_ptr<Storage> try_allocate(std::size_t size);
  /// Lets the arena outgrow the budget instead. Throws `OutOfMemory`.
  std::shared_ptr<Storage> allocate(std::size_t size);

  /// Grows the arena by a step, if it is not full and has under half a step to spare beyond `used`.
  /// It lets go of the pager's lock meanwhile. If the device refuses, a later `allocate` says so.
  /// Says whether it tried.
  bool grow_ahead(std::unique_lock<DeferringMutex>& held, std::size_t used) noexcept;
  /// Whether another thread is doing that.
  [[nodiscard]] bool is_growing() const noexcept { return coming_bytes_ > 0; }
  /// Whether its pages are more than the budget holds.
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
  bool was_refused_ = false;  // The device did not have the arena's full size.
};

}  // namespace ferry::detail
