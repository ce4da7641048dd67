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

/// The state behind a `BlockCache`. A call changes the index at once, and submits the transfers
/// that make it true. Each declares the slots that it uses, those in the file too, so the runtime
/// orders them, and fails the readers of a slot that was not written.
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

  /// Locks, and erases what has been lost.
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
  std::shared_ptr<Storage> disk_slots_;  // Stands for the bytes of the file.
  const std::shared_ptr<LostBlocks> lost_ = std::make_shared<LostBlocks>();

  // Guards the two below. Work is accepted under it, so that it is ordered as the index changed,
  // and started once it has been released.
  std::mutex mutex_;
  BlockIndex index_;
  BlockCacheStats stats_;
};

}  // namespace ferry::detail
