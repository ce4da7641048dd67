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

/// A block that must be moved from a host slot to the disk.
struct BlockSpill {
  std::size_t host_slot;
  CachedBlock block;
};

struct BlockKeyHash {
  std::size_t operator()(const BlockKey& key) const noexcept;
};

/// Maps the keys of a block cache to slots, and chooses what to evict: in each tier, the key that
/// was released longest ago. It moves no bytes, and is not thread-safe.
class BlockIndex {
 public:
  BlockIndex(std::size_t host_slots, std::size_t disk_slots) noexcept
      : tiers_{{{host_slots}, {disk_slots}}} {}

  /// Returns null if the key is not in the index.
  [[nodiscard]] const CachedBlock* find(const BlockKey& key) const noexcept;
  /// Whether the block's key is still in the index, with the same version.
  [[nodiscard]] bool is_current(const CachedBlock& block) const noexcept;
  [[nodiscard]] bool is_held(const BlockKey& key) const noexcept { return holds_.contains(key); }

  /// Protects keys from eviction. An absent key is protected once it is placed. Holds are counted.
  /// If this throws, none of the keys is held.
  void hold(std::span<const BlockKey> keys);
  /// Ends one hold on each key, and marks the keys as used. The first key becomes the most recent,
  /// because the later blocks of a prefix are useless without the earlier ones.
  void release(std::span<const BlockKey> keys) noexcept;

  /// Gives a held key a slot for a new version, on the host if possible. Empty if every slot is
  /// held. At most one other block moves to the disk to make room, and is appended to `spills`,
  /// which must have spare capacity.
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
    SmallVector<std::size_t, 1> free_slots = {};  // Has capacity for `slots_ever_used`.
    Blocks held = {};
    Blocks evictable = {};  // The least recently used first.
    std::size_t evictions = 0;

    [[nodiscard]] bool can_take_one() const noexcept { return held.size() < slots; }
    [[nodiscard]] bool is_full() const noexcept { return held.size() + evictable.size() == slots; }
    /// The tier must not be full.
    std::size_t take_slot();
  };

  Tier& tier(BlockTier which) noexcept { return tiers_[static_cast<std::size_t>(which)]; }
  [[nodiscard]] const Tier& tier(BlockTier which) const noexcept {
    return tiers_[static_cast<std::size_t>(which)];
  }

  /// Each of these evicts one block if its tier is full. Not all of the tier's slots may be held.
  void make_host_room(std::vector<BlockSpill>& spills);
  void make_disk_room() noexcept;

  std::array<Tier, 2> tiers_;
  std::unordered_map<BlockKey, Blocks::iterator, BlockKeyHash> blocks_;
  std::unordered_map<BlockKey, std::size_t, BlockKeyHash> holds_;
  std::uint64_t last_version_ = 0;
};

}  // namespace ferry::detail
