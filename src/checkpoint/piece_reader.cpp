#include "checkpoint/piece_reader.hpp"

#include <algorithm>
#include <utility>

#include <ferry/host_transfer.hpp>

#include "base/checked.hpp"
#include "base/dtype.hpp"
#include "base/layout.hpp"
#include "checkpoint/selection.hpp"
#include "runtime/internal.hpp"

namespace ferry::detail {
namespace {

constexpr std::size_t batch_bytes = 32 * MiB;
constexpr std::size_t most_pieces_in_batch = 4096;

struct PieceRegion {
  TensorRegion region;
  std::size_t elements;
};

/// The piece that starts at element `first`. It is a range of one axis, with one index of each
/// earlier axis and all of each later one.
PieceRegion piece_at(const TensorInfo& tensor, std::size_t first) {
  const Shape& shape = tensor.shape;
  if (shape.elements() <= PieceReader::largest_piece) return {{}, shape.elements()};
  const std::size_t row = as_size(shape[shape.rank() - 1]);
  if (row % tensor.block_elements != 0 || row % 8 * dtype_bits(tensor.dtype) % 8 != 0) {
    return {{}, shape.elements()};
  }

  std::size_t axis = 0;
  std::size_t inner = shape.elements() / as_size(shape[0]);
  while (inner > PieceReader::largest_piece) inner /= as_size(shape[++axis]);

  std::int64_t position = as_signed(first / inner);
  const std::int64_t start = position % shape[axis];
  const std::int64_t count =
      std::min(as_signed(PieceReader::largest_piece / inner), shape[axis] - start);
  PieceRegion piece{{{as_signed(axis), start, start + count}}, as_size(count) * inner};
  while (axis > 0) {
    position /= shape[axis--];
    const std::int64_t index = position % shape[axis];
    piece.region.push_back({as_signed(axis), index, index + 1});
  }
  return piece;
}

}  // namespace

PieceReader::PieceReader(Checkpoint checkpoint, std::vector<TensorInfo> tensors, bool dequantize,
                         const StopToken& stop)
    : checkpoint_(std::move(checkpoint)),
      tensors_(std::move(tensors)),
      options_{.stop = stop, .dequantize = dequantize},
      stream_(Device::cpu()) {
  read_ahead();
}

/// Waits for the read in flight, whose stop token may refer to something that the caller is about
/// to destroy.
PieceReader::~PieceReader() {
  if (ahead_ready_) attempt([&] { ahead_ready_->synchronize(); });
}

std::span<const TensorPiece> PieceReader::next_batch() {
  if (ahead_ready_) ahead_ready_->synchronize();
  current_ = std::exchange(ahead_, {});
  read_ahead();
  return current_;
}

void PieceReader::read_ahead() {
  constexpr std::size_t alignment = 64;
  std::optional<BufferView> memory;
  std::size_t used = 0;
  std::vector<TensorPart> parts;
  while (tensor_ < tensors_.size() && parts.size() < most_pieces_in_batch) {
    const TensorInfo& tensor = tensors_[tensor_];
    if (element_ == tensor.shape.elements()) {
      ++tensor_;
      element_ = 0;
      continue;
    }
    auto [region, elements] = piece_at(tensor, element_);
    const Shape shape =
        Selection(*Internal::catalog(checkpoint_), tensor.name, region, options_).shape();
    const std::size_t size = byte_size(shape, tensor.dtype);
    // Batches have one size where possible, so that the pool reuses an earlier batch's memory.
    if (!memory) {
      memory = HostTransferBuffer({std::max(size, batch_bytes)}, DType::U8,
                                  HostTransferPolicy::Transfer, stream_.device());
    }
    if (used + size > memory->size()) break;

    const BufferView view = BufferView(*memory, used, size).typed(tensor.dtype).shaped(shape);
    parts.push_back({tensor.name, std::move(region), view});
    ahead_.push_back({tensor_, element_, view});
    used = round_up(used + size, alignment);
    element_ += elements;
  }
  if (!parts.empty()) ahead_ready_ = checkpoint_.load_into(parts, stream_, options_);
}

}  // namespace ferry::detail
