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

/// An engine's KV tensors. A slot holds one block of each layer, in the layers' order, with no
/// gaps.
class BlockLayers {
 public:
  /// Throws unless the layers are readable, writable, not empty, on one device, and of equal extent
  /// along `block_axis`.
  BlockLayers(std::span<const BufferView> layers, std::int64_t block_axis);

  [[nodiscard]] std::size_t count() const noexcept { return layers_.size(); }
  [[nodiscard]] std::int64_t block_count() const noexcept { return block_count_; }
  [[nodiscard]] std::size_t block_bytes() const noexcept { return block_bytes_; }
  [[nodiscard]] OpenDevice& device() const noexcept { return *device_; }

  /// The accesses to declare for reading or writing `blocks` on `timeline`. Throws if an index, the
  /// stream's device or a layer's usage does not allow that.
  [[nodiscard]] std::vector<Access> accesses(const char* operation, Indices blocks, bool writes,
                                             const Timeline& timeline) const;

  /// Returns a move for each layer, or none if `blocks` is empty. `slots` is null if the slots are
  /// in a file.
  [[nodiscard]] std::vector<Move> moves(std::span<const BlockAndSlot> blocks, Side slots_side,
                                        const Storage* slots) const;

 private:
  struct Layer {
    BufferView rows;  // Has one row for each block.
    Move to_slot;     // Moves the layer's first block to its place in the first slot.
  };

  std::vector<Layer> layers_;
  OpenDevice* device_ = nullptr;
  std::int64_t block_count_ = 0;
  std::size_t block_bytes_ = 0;
};

}  // namespace ferry::detail
