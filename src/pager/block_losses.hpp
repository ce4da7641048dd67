#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <utility>

#include "base/parking.hpp"
#include "pager/block_index.hpp"

namespace ferry::detail {

/// The blocks that failed work left unwritten or could not read. Work adds to the list on any
/// thread, without blocking or allocating, and the cache's next call erases their keys.
class LostBlocks {
 public:
  void add(std::list<CachedBlock>& blocks) noexcept {
    const std::lock_guard lock(lock_);
    blocks_.splice(blocks_.end(), blocks);
  }
  [[nodiscard]] std::list<CachedBlock> take() noexcept {
    const std::lock_guard lock(lock_);
    return std::exchange(blocks_, {});
  }

 private:
  SpinLock lock_;
  std::list<CachedBlock> blocks_;
};

/// Blocks that some work is about to write. Unless `confirm` is called, the destructor reports them
/// as lost, which covers both work that failed and work that was skipped.
class UnwrittenBlocks {
 public:
  UnwrittenBlocks(std::shared_ptr<LostBlocks> lost, std::list<CachedBlock> blocks) noexcept
      : lost_(std::move(lost)), blocks_(std::move(blocks)) {}
  UnwrittenBlocks(UnwrittenBlocks&&) noexcept = default;
  ~UnwrittenBlocks() {
    if (lost_) lost_->add(blocks_);
  }

  void confirm() noexcept { lost_.reset(); }

 private:
  std::shared_ptr<LostBlocks> lost_;
  std::list<CachedBlock> blocks_;
};

}  // namespace ferry::detail
