#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include <ferry/buffer_view.hpp>

#include "runtime/operation.hpp"
#include "transfer/move.hpp"
#include "transfer/rows.hpp"

namespace ferry::detail {

/// One of the engine's blocks, and the slot that has its copy.
struct BlockAndSlot {
  std::int64_t block;
  std::size_t slot;
};

/// An engine's KV tensors. In a slot, a block's share of each layer follows that of the one before,
/// with no gaps.
class BlockLayers {
 public:
  /// Throws if they cannot be a cache's.
  BlockLayers(std::span<const BufferView> layers, std::int64_t block_axis);

  [[nodiscard]] std::size_t count() const noexcept { return layers_.size(); }
  [[nodiscard]] std::int64_t block_count() const noexcept { return block_count_; }
  [[nodiscard]] std::size_t block_bytes() const noexcept { return block_bytes_; }
  [[nodiscard]] OpenDevice& device() const noexcept { return *device_; }

  /// What reading or writing these blocks on a stream touches. Throws if that is not allowed.
  [[nodiscard]] std::vector<Access> accesses(const char* operation, Indices blocks, bool writes,
                                             const Timeline& timeline) const;

  /// A move for each layer, unless there are no blocks. `slots` is null for those of a file.
  [[nodiscard]] std::vector<Move> moves(std::span<const BlockAndSlot> blocks, Side slots_side,
                                        const Storage* slots) const;

 private:
  struct Layer {
    BufferView rows;  // One for each block.
    Move to_slot;     // The bytes of its first block, to their place in the first slot.
  };

  std::vector<Layer> layers_;
  OpenDevice* device_ = nullptr;
  std::int64_t block_count_ = 0;
  std::size_t block_bytes_ = 0;
};

}  // namespace ferry::detail
