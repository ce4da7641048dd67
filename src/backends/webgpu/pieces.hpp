#pragma once

#include <cstddef>
#include <vector>

#include <ferry/backend.hpp>

#include "backends/webgpu/context.hpp"
#include "base/function_ref.hpp"

/// Cutting runs of any offset and length into what WebGPU can copy.
namespace ferry::webgpu {

/// Bytes to move, by their offsets in two buffers.
struct Piece {
  std::size_t dst;
  std::size_t src;
  std::size_t size;
};

/// The sizes of a run's three parts. A copy command writes the body, and the `Patcher` writes the
/// head and the tail.
struct Split {
  std::size_t head;
  std::size_t body;  ///< Whole words of the destination.
  std::size_t tail;
};

/// Splits the runs that one call writes to a buffer.
class Splitter {
 public:
  Splitter(const Api& api, WGPUBuffer dst, std::size_t runs);

  [[nodiscard]] Split operator()(std::size_t offset, std::size_t size) const noexcept;

 private:
  bool prefers_copies_;
};

/// Packs ranges of a source buffer into a target buffer, each widened to whole words. Ranges that
/// lie close together share one copy command.
class Packer {
 public:
  Packer(WGPUBuffer src, std::size_t capacity) noexcept : src_(src), capacity_(capacity) {}

  /// Adds `piece`, and appends its parts to `packed`, each with its offset in the target as its
  /// `src`. Whenever the target is full this calls `flush`, which must call `pack`.
  void add(Piece piece, std::vector<Piece>& packed, detail::FunctionRef<void()> flush);

  /// The bytes of the target that are in use.
  [[nodiscard]] std::size_t size() const noexcept {
    return copies_.empty() ? 0 : copies_.back().dst + copies_.back().size;
  }

  /// Encodes the copy commands, and empties the packer.
  void pack(Session& session, WGPUBuffer target);

 private:
  WGPUBuffer src_;
  std::size_t capacity_;
  std::vector<Piece> copies_;
};

/// Returns the piece for a run whose offsets count from `dst` and `src`.
inline Piece piece_of(const backend::Run& run, std::size_t dst, std::size_t src) noexcept {
  return {dst + static_cast<std::size_t>(run.dst_offset),
          src + static_cast<std::size_t>(run.src_offset), run.size};
}

/// Takes the first `size` bytes off `piece`.
inline Piece take_front(Piece& piece, std::size_t size) noexcept {
  const Piece front{piece.dst, piece.src, size};
  piece = {piece.dst + size, piece.src + size, piece.size - size};
  return front;
}

}  // namespace ferry::webgpu
