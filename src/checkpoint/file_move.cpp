#include "checkpoint/file_move.hpp"

#include "runtime/registry.hpp"
#include "runtime/storage.hpp"
#include "transfer/operand.hpp"
#include "transfer/plan.hpp"

namespace ferry::detail {
namespace {

std::optional<Move> with_side_in_file(std::optional<Move> move, Place Move::* side,
                                      std::uint64_t offset) {
  if (!move) return move;
  Place& place = (*move).*side;
  place.storage = nullptr;
  place.offset += offset;
  move->simplify();
  return move;
}

}  // namespace

BufferView stored_view(DType dtype, const Shape& shape) {
  const BufferDescriptor descriptor(byte_size(shape, dtype), Storage::any_usage);
  return view_of(std::make_shared<Storage>(host_device(), descriptor, 0), dtype, shape);
}

std::optional<Move> move_from_file(const char* operation, const BufferView& dst,
                                   const BufferView& stored, std::uint64_t offset) {
  return with_side_in_file(copy_move(operation, dst, stored), &Move::src, offset);
}

std::optional<Move> move_to_file(const char* operation, const BufferView& stored,
                                 std::uint64_t offset, const BufferView& src) {
  return with_side_in_file(copy_move(operation, stored, src), &Move::dst, offset);
}

void run_piece(Move move) {
  const Storage& far = move.dst.storage->host_visible() ? *move.src.storage : *move.dst.storage;
  Queues queues;
  // One side is staging memory or as good as, so plain bytes gain nothing from being staged again.
  if (move.is_plain() && !far.host_visible()) {
    return run(move, route_on(far.device(), move).value(), queues);
  }
  Plan plan(far.device());
  plan.add(std::move(move));
  plan.run(queues);
}

}  // namespace ferry::detail
