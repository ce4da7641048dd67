#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <list>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include <ferry/block_cache.hpp>
#include <ferry/detail/small_vector.hpp>

namespace ferry::detail {

enum class BlockTier : std::uint8_t { Host, Disk };

/// Where a key's bytes are, or will be once the work in flight has run.
struct CachedBlock {
  BlockKey key;
  std::uint64_t version;  ///< Each store of a key gives it a new one.
  BlockTier tier;
  std::size_t slot;
};

/// A block that is to go from a slot of the host to the disk.
struct BlockSpill {
  std::size_t host_slot;
  CachedBlock block;
};

struct BlockKeyHash {
  std::size_t operator()(const BlockKey& key) const noexcept;
};

/// Which key has which slot of a block cache, and which goes next: in each tier, the one that was
/// released longest ago. It moves no bytes, and has no lock.
class BlockIndex {
 public:
  BlockIndex(std::size_t host_slots, std::size_t disk_slots) noexcept
      : tiers_{{{host_slots}, {disk_slots}}} {}

  /// Null if it does not have the key.
  [[nodiscard]] const CachedBlock* find(const BlockKey& key) const noexcept;
  /// Whether its key still has that version.
  [[nodiscard]] bool is_current(const CachedBlock& block) const noexcept;
  [[nodiscard]] bool is_held(const BlockKey& key) const noexcept { return holds_.contains(key); }

  /// Keeps keys where they are, and those that are absent once they have been placed. Holds add up.
  /// If it throws, none is held.
  void hold(std::span<const BlockKey> keys);
  /// Ends a hold, and counts as a use. The first key is the most recent, because a prefix's later
  /// blocks are of no use without its earlier ones.
  void release(std::span<const BlockKey> keys) noexcept;

  /// Gives a held key a slot for a new version, on the host if it can. Empty if all
  /// are held. At most one block makes way by going to the disk, and is added to `spills`, which
  /// has room.
  std::optional<CachedBlock> place(const BlockKey& key, std::vector<BlockSpill>& spills);
  /// Frees a key's slot, if it has one.
  void erase(const BlockKey& key) noexcept;

  [[nodiscard]] std::size_t blocks_in(BlockTier which) const noexcept {
    return tier(which).held.size() + tier(which).evictable.size();
  }
  [[nodiscard]] std::size_t evictions_from(BlockTier which) const noexcept {
    return tier(which).evictions;
  }

 private:
  using Blocks = std::list<CachedBlock>;

  struct Tier {
    std::size_t slots;
    std::size_t slots_ever_used = 0;
    SmallVector<std::size_t, 1> free_slots = {};  // It has room for all that were ever used.
    Blocks held = {};
    Blocks evictable = {};  // The least recently used first.
    std::size_t evictions = 0;

    [[nodiscard]] bool can_take_one() const noexcept { return held.size() < slots; }
    [[nodiscard]] bool is_full() const noexcept { return held.size() + evictable.size() == slots; }
    /// It is not full.
    std::size_t take_slot();
  };

  Tier& tier(BlockTier which) noexcept { return tiers_[static_cast<std::size_t>(which)]; }
  [[nodiscard]] const Tier& tier(BlockTier which) const noexcept {
    return tiers_[static_cast<std::size_t>(which)];
  }

  /// Each evicts a block if its tier is full. The tier can take one.
  void make_host_room(std::vector<BlockSpill>& spills);
  void make_disk_room() noexcept;

  std::array<Tier, 2> tiers_;
  std::unordered_map<BlockKey, Blocks::iterator, BlockKeyHash> blocks_;
  std::unordered_map<BlockKey, std::size_t, BlockKeyHash> holds_;
  std::uint64_t last_version_ = 0;
};

}  // namespace ferry::detail
