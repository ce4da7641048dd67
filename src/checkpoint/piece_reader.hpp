#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include <ferry/checkpoint.hpp>

namespace ferry::detail {

/// A run of consecutive elements of a tensor, in row-major order.
struct TensorPiece {
  /// The elements. `T` must match the view's dtype.
  template <class T>
  [[nodiscard]] std::span<const T> values() const {
    const std::span<const std::byte> bytes = view.as_bytes();
    return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
  }

  std::size_t tensor;  ///< An index into the reader's list of tensors.
  std::size_t first_element;
  BufferView view;  ///< Contiguous, in host memory.
};

/// Reads tensors of any size in bounded memory, as batches of pieces. While the caller works on one
/// batch, the next is being read. Where a tensor is cut depends on its shape and not on its dtype,
/// so the pieces of two tensors of one shape correspond.
class PieceReader {
 public:
  /// The most elements in a piece, unless the tensor's rows are not whole blocks or bytes.
  static constexpr std::size_t largest_piece = std::size_t{1} << 21U;

  /// Starts to read the first batch. Each of `tensors` is an entry of `Checkpoint::tensors` under
  /// the same `dequantize`, with its dtype changed to the one to read it as.
  PieceReader(Checkpoint checkpoint, std::vector<TensorInfo> tensors, bool dequantize,
              const StopToken& stop);
  PieceReader(const PieceReader&) = delete;
  PieceReader& operator=(const PieceReader&) = delete;
  ~PieceReader();

  /// Blocks until the next batch has been read, and returns its pieces in order. They are valid
  /// until the next call. Empty after the last batch.
  [[nodiscard]] std::span<const TensorPiece> next_batch();

 private:
  void read_ahead();

  const Checkpoint checkpoint_;
  const std::vector<TensorInfo> tensors_;
  const LoadOptions options_;
  const Stream stream_;

  std::size_t tensor_ = 0;  // With `element_`, where the next batch starts.
  std::size_t element_ = 0;
  std::vector<TensorPiece> current_;
  std::vector<TensorPiece> ahead_;
  std::optional<Event> ahead_ready_;  // Completes when `ahead_` has been read.
};

}  // namespace ferry::detail
