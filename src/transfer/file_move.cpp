#include "transfer/file_move.hpp"

#include <vector>

#include "base/checked.hpp"
#include "base/dtype.hpp"
#include "runtime/registry.hpp"
#include "runtime/storage.hpp"
#include "transfer/operand.hpp"
#include "transfer/plan.hpp"

namespace ferry::detail {
namespace {

Place& place_of(Move& move, Side side) noexcept { return side == Side::Dst ? move.dst : move.src; }

}  // namespace

void run_between_memories(Move move) {
  const Storage& far = move.dst.storage->host_visible() ? *move.src.storage : *move.dst.storage;
  Queues queues;
  // One side is staging memory or serves as such, so plain bytes gain nothing from being staged
  // again.
  if (move.is_plain() && !far.host_visible()) {
    return run(move, route_on(far.device(), move).value(), queues);
  }
  Plan plan(far.device());
  plan.add(std::move(move));
  plan.run(queues);
}

BufferView stored_view(DType dtype, const Shape& shape) {
  const BufferDescriptor descriptor(byte_size(shape, dtype), Storage::any_usage);
  return view_of(std::make_shared<Storage>(host_device(), descriptor, 0), dtype, shape);
}

std::optional<FileMove> FileMove::make(std::optional<Move> move, Side file_side,
                                       std::uint64_t offset) {
  if (!move) return std::nullopt;
  Place& in_file = place_of(*move, file_side);
  in_file.storage = nullptr;
  in_file.offset += offset;
  move->simplify();
  return FileMove(std::move(*move), file_side);
}

std::optional<FileMove> FileMove::from_file(const char* operation, const BufferView& dst,
                                            const BufferView& stored, std::uint64_t offset) {
  return make(copy_move(operation, dst, stored), Side::Src, offset);
}

std::optional<FileMove> FileMove::to_file(const char* operation, const BufferView& stored,
                                          std::uint64_t offset, const BufferView& src) {
  return make(copy_move(operation, stored, src), Side::Dst, offset);
}

std::size_t FileMove::stored_bytes() const noexcept {
  return move_.elements() * element_size(move_.place(file_side_).dtype);
}

std::size_t FileMove::stored_runs() const {
  const Move footprint = move_.footprint(file_side_);
  return footprint.elements() / footprint.run_length();
}

std::span<std::byte> FileMove::host_bytes() const noexcept {
  if (!is_plain() || !memory().host_visible()) return {};
  return {memory().host() + memory_place().offset, stored_bytes()};
}

FileMove FileMove::part(std::size_t start, std::size_t size) const {
  const auto from_start = [start](const Place& place) {
    return Place{place.storage, place.offset + start, DType::U8};
  };
  return {{from_start(move_.dst), from_start(move_.src), {{as_signed(size), 1, 1}}}, file_side_};
}

void FileMove::for_each_chunk(FunctionRef<bool(const FileMove&)> fits,
                              FunctionRef<void(FileMove)> visit) const {
  move_.for_each_chunk([&](const Move& chunk) { return fits({chunk, file_side_}); },
                       file_side_ == Side::Dst, file_side_ == Side::Src,
                       [&](Move chunk) { visit({std::move(chunk), file_side_}); });
}

void FileMove::run_with(const Storage& buffer, std::size_t offset) const {
  Move move = move_;
  Place& in_file = place_of(move, file_side_);
  in_file = {&buffer, offset + (in_file.offset - stored().begin), in_file.dtype};
  run_between_memories(std::move(move));
}

void FileMove::run_packed(const Storage& buffer,
                          FunctionRef<void(std::span<const backend::Run>)> read) const {
  SplitMove legs = split_move(move_, Side::Src, buffer, move_.src.dtype);
  std::vector<backend::Run> runs;
  legs.near.for_each_run([&](const backend::Run& run) {
    runs.push_back({as_signed(legs.near.dst.offset) + run.dst_offset,
                    as_signed(legs.near.src.offset) + run.src_offset, run.size});
  });
  read(runs);
  run_between_memories(std::move(legs.far));
}

}  // namespace ferry::detail
