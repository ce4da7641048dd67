#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include <ferry/block_cache.hpp>

#include "base/process.hpp"
#include "pager/block_index.hpp"
#include "pager/block_layers.hpp"
#include "pager/block_losses.hpp"
#include "pager/spill_file.hpp"
#include "transfer/plan.hpp"

namespace ferry::detail {

/// The state behind a `BlockCache`. A call updates the index at once, and submits the transfers
/// that bring the slots into line with it. Each transfer declares the slots that it uses, also
/// those in the file, so the runtime orders the transfers and fails the readers of an unwritten
/// slot.
class BlockStore {
 public:
  using Keys = std::span<const BlockKey>;

  BlockStore(std::span<const BufferView> layers, const BlockCacheOptions& options);

  Event store(Keys keys, Indices blocks, Timeline& timeline);
  Event load(Keys keys, Indices blocks, Timeline& timeline);
  std::size_t match(Keys keys);
  void hold(Keys keys);
  void release(Keys keys) noexcept;
  BlockCacheStats stats();

  [[nodiscard]] const BlockLayers& layers() const noexcept { return layers_; }

 private:
  /// One of the engine's blocks, and its copy.
  struct Pair {
    std::int64_t block;
    CachedBlock copy;
  };
  /// The pairs of one call, by the tier of their copies.
  struct Batch {
    std::vector<Pair> on_host;
    std::vector<Pair> on_disk;

    void add(const Pair& pair) {
      (pair.copy.tier == BlockTier::Host ? on_host : on_disk).push_back(pair);
    }
  };
  class AcceptedWork;

  /// Takes the lock, and erases the keys of lost blocks. Throws `InvalidState` in a forked child.
  std::unique_lock<std::mutex> enter();
  const CachedBlock& find(const char* operation, Keys keys, std::size_t position) const;

  Batch place(Keys keys, Indices blocks, std::vector<BlockSpill>& spills);
  std::shared_ptr<Operation> accept_disk_writes(std::span<const BlockSpill> spills,
                                                std::span<const Pair> direct, Timeline& timeline,
                                                AcceptedWork& accepted) const;
  std::shared_ptr<Operation> make_disk_write(const CachedBlock& copy, std::vector<Move> moves,
                                             const Timeline& disk) const;
  std::shared_ptr<Operation> make_store(const Batch& batch, const Timeline& timeline) const;
  std::shared_ptr<Operation> make_load(const Batch& batch, const Timeline& timeline) const;
  [[nodiscard]] Plan plan_on_host(std::span<const Pair> pairs, Side slots_side,
                                  const Timeline& timeline) const;
  [[nodiscard]] Access slot_access(BlockTier tier, std::size_t slot, bool writes) const;

  const BlockLayers layers_;
  const ForkStamp fork_stamp_;
  std::shared_ptr<Storage> host_slots_;
  std::shared_ptr<const SpillFile> file_;
  std::shared_ptr<Storage> disk_slots_;  // Has no memory. It tracks accesses to the file.
  const std::shared_ptr<LostBlocks> lost_ = std::make_shared<LostBlocks>();

  // Guards the two members below. Work is accepted under this mutex, so that it runs in the order
  // in which the index changed, and is started after the mutex has been released.
  std::mutex mutex_;
  BlockIndex index_;
  BlockCacheStats stats_;
};

}  // namespace ferry::detail
