#include "pager/block_layers.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "base/checked.hpp"
#include "base/dtype.hpp"
#include "base/layout.hpp"
#include "runtime/internal.hpp"
#include "runtime/open_device.hpp"
#include "runtime/storage.hpp"
#include "transfer/operand.hpp"

namespace ferry::detail {
namespace {

/// Returns a move that packs the first row as bytes at `offset`, in the row's memory order. That
/// makes the runs as long as possible, and a slot needs no alignment.
Move pack_first_row(const BufferView& rows, std::size_t offset) {
  Move move = move_between(rows, rows, 1);
  move.axes.push_back({as_signed(element_size(move.src.dtype)), 1, 1});
  move.src.dtype = DType::U8;
  move.dst = {nullptr, offset, DType::U8};
  std::ranges::sort(move.axes, {},
                    [](const backend::Axis& axis) { return std::abs(axis.src_stride); });
  std::int64_t packed = 1;
  for (backend::Axis& axis : move.axes)
    axis.dst_stride = std::exchange(packed, packed * axis.extent);
  move.simplify();
  return move;
}

}  // namespace

BlockLayers::BlockLayers(std::span<const BufferView> layers, std::int64_t block_axis) {
  constexpr const char* name = "BlockCache";
  if (layers.empty()) fail(ErrorCode::InvalidArgument, name, ": there are no layers");
  device_ = &Internal::storage(layers.front())->device();
  for (const BufferView& layer : layers) {
    const Failure failure = attempt([&] {
      read_access(name, "layer", layer);
      write_access(name, layer);
      const Shape shape = layout_of(name, layer).shape;
      const std::size_t axis = resolve_axis(name, shape, block_axis);
      if (layers_.empty()) block_count_ = shape[axis];
      if (shape.elements() == 0) {
        fail(ErrorCode::InvalidArgument, name, ": ", describe_contents(layer), " is empty");
      }
      if (shape[axis] != block_count_) {
        fail(ErrorCode::InvalidArgument, name, ": ", describe_contents(layer), " has ", shape[axis],
             " blocks along axis ", block_axis, " but the first layer has ", block_count_);
      }
      if (const OpenDevice& own = Internal::storage(layer)->device(); &own != device_) {
        fail(ErrorCode::DeviceMismatch, name, ": the first layer is on ", device_->device(),
             " but another is on ", own.device());
      }
      const BufferView rows = rows_along(name, layer, axis);
      layers_.push_back({rows, pack_first_row(rows, block_bytes_)});
      block_bytes_ += layers_.back().to_slot.elements();
    });
    if (failure) fail_again(*failure, failure->what(), ", in layer ", &layer - layers.data());
  }
}

std::vector<Access> BlockLayers::accesses(const char* operation, Indices blocks, bool writes,
                                          const Timeline& timeline) const {
  check_indices(operation, blocks, block_count_, "blocks");
  std::vector<Access> all;
  all.reserve(layers_.size());
  for (const auto& [rows, to_slot] : layers_) {
    check_stream(operation, rows, rows, timeline);
    check_usage(operation, "layer", rows, writes ? destination_usage : source_usage);
    all.push_back({Internal::storage(rows), touched_bytes(rows, blocks), writes});
  }
  return all;
}

std::vector<Move> BlockLayers::moves(std::span<const BlockAndSlot> blocks, Side slots_side,
                                     const Storage* slots) const {
  std::vector<Move> all;
  if (blocks.empty()) return all;
  all.reserve(layers_.size());
  for (const auto& [rows, to_slot] : layers_) {
    Move& move = all.emplace_back(to_slot);
    move.dst.storage = slots;
    move.rows.reserve(blocks.size());
    const std::int64_t pitch = row_pitch(rows);
    for (const auto [block, slot] : blocks) {
      move.rows.push_back({as_signed(slot * block_bytes_), block * pitch});
    }
    if (slots_side == Side::Src) move.swap_sides();
  }
  return all;
}

}  // namespace ferry::detail
