#include "pager/block_index.hpp"

namespace ferry::detail {

std::size_t BlockKeyHash::operator()(const BlockKey& key) const noexcept {
  std::uint64_t hash = key.negative ? 1 : 0;
  for (const std::uint64_t word : key.magnitude) {
    hash = (hash ^ word) * 0x9E3779B97F4A7C15U;
    hash ^= hash >> 32U;
  }
  return hash;
}

const CachedBlock* BlockIndex::find(const BlockKey& key) const noexcept {
  const auto found = blocks_.find(key);
  return found == blocks_.end() ? nullptr : &*found->second;
}

bool BlockIndex::is_current(const CachedBlock& block) const noexcept {
  const CachedBlock* found = find(block.key);
  return found != nullptr && found->version == block.version;
}

void BlockIndex::hold(std::span<const BlockKey> keys) {
  std::size_t done = 0;
  try {
    for (; done < keys.size(); ++done) {
      if (holds_[keys[done]]++ > 0) continue;
      if (const auto found = blocks_.find(keys[done]); found != blocks_.end()) {
        Tier& home = tier(found->second->tier);
        home.held.splice(home.held.end(), home.evictable, found->second);
      }
    }
  } catch (...) {
    release(keys.first(done));
    throw;
  }
}

void BlockIndex::release(std::span<const BlockKey> keys) noexcept {
  for (auto key = keys.rbegin(); key != keys.rend(); ++key) {
    const auto count = holds_.find(*key);
    if (--count->second > 0) continue;
    holds_.erase(count);
    if (const auto found = blocks_.find(*key); found != blocks_.end()) {
      Tier& home = tier(found->second->tier);
      home.evictable.splice(home.evictable.end(), home.held, found->second);
    }
  }
}

std::optional<CachedBlock> BlockIndex::place(const BlockKey& key, std::vector<BlockSpill>& spills) {
  erase(key);
  const BlockTier which = tier(BlockTier::Host).can_take_one() ? BlockTier::Host : BlockTier::Disk;
  Tier& home = tier(which);
  if (!home.can_take_one()) return std::nullopt;
  which == BlockTier::Host ? make_host_room(spills) : make_disk_room();

  Blocks added{CachedBlock{key, ++last_version_, which, 0}};
  const auto entry = blocks_.emplace(key, added.begin()).first;
  try {
    added.front().slot = home.take_slot();
  } catch (...) {
    blocks_.erase(entry);
    throw;
  }
  home.held.splice(home.held.end(), added);
  return home.held.back();
}

void BlockIndex::erase(const BlockKey& key) noexcept {
  const auto found = blocks_.find(key);
  if (found == blocks_.end()) return;
  const Blocks::iterator block = found->second;
  Tier& home = tier(block->tier);
  home.free_slots.push_back(block->slot);
  blocks_.erase(found);
  (holds_.contains(key) ? home.held : home.evictable).erase(block);
}

/// Prefers a slot that was never used, since work in flight may still be using a freed one.
std::size_t BlockIndex::Tier::take_slot() {
  if (slots_ever_used < slots) {
    free_slots.reserve(slots_ever_used + 1);
    return slots_ever_used++;
  }
  const std::size_t slot = free_slots.back();
  free_slots.pop_back();
  return slot;
}

void BlockIndex::make_host_room(std::vector<BlockSpill>& spills) {
  Tier& host = tier(BlockTier::Host);
  Tier& disk = tier(BlockTier::Disk);
  if (!host.is_full()) return;
  ++host.evictions;
  CachedBlock& oldest = host.evictable.front();
  if (!disk.can_take_one()) return erase(oldest.key);

  make_disk_room();
  const std::size_t host_slot = std::exchange(oldest.slot, disk.take_slot());
  oldest.tier = BlockTier::Disk;
  spills.push_back({host_slot, oldest});
  host.free_slots.push_back(host_slot);
  disk.evictable.splice(disk.evictable.end(), host.evictable, host.evictable.begin());
}

void BlockIndex::make_disk_room() noexcept {
  Tier& disk = tier(BlockTier::Disk);
  if (!disk.is_full()) return;
  ++disk.evictions;
  erase(disk.evictable.front().key);
}

}  // namespace ferry::detail
