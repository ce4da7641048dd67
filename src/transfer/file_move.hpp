#pragma once

#include <cstdint>
#include <optional>

#include <ferry/buffer_view.hpp>

#include "transfer/move.hpp"

namespace ferry::detail {

/// Stands for a tensor in a file, so that it can be sliced and checked as any view is. It has no
/// memory.
BufferView stored_view(DType dtype, const Shape& shape);

/// Makes a move of which one side is staging memory, and blocks until it is done.
void run_between_memories(Move move);

/// A move between a file and memory. Whoever holds it keeps the memory alive.
class FileMove {
 public:
  /// `copy(dst, stored)` and `copy(stored, src)`, for a tensor that starts at `offset`. Empty if
  /// there is nothing to move.
  static std::optional<FileMove> from_file(const char* operation, const BufferView& dst,
                                           const BufferView& stored, std::uint64_t offset);
  static std::optional<FileMove> to_file(const char* operation, const BufferView& stored,
                                         std::uint64_t offset, const BufferView& src);
  /// From a move whose `file_side` counts from `offset`.
  static std::optional<FileMove> make(std::optional<Move> move, Side file_side,
                                      std::uint64_t offset);

  /// The file's offsets, from the lowest byte that it touches to the highest.
  [[nodiscard]] Range stored() const noexcept { return move_.reach(file_side_); }
  /// How many of those bytes it moves, and in how many separate runs they lie.
  [[nodiscard]] std::size_t stored_bytes() const noexcept;
  [[nodiscard]] std::size_t stored_runs() const;
  [[nodiscard]] std::size_t widest_bytes() const noexcept { return move_.widest_bytes(); }

  [[nodiscard]] const Storage& memory() const noexcept { return *memory_place().storage; }
  /// Whether it is one run of bytes that do not change.
  [[nodiscard]] bool is_plain() const noexcept { return move_.is_plain(); }
  /// Its memory, if it is plain and the host can see that. Otherwise empty.
  [[nodiscard]] std::span<std::byte> host_bytes() const noexcept;

  /// Of a plain one, `size` bytes from `start` on.
  [[nodiscard]] FileMove part(std::size_t start, std::size_t size) const;
  /// Visits moves that make up this one, each halved until it `fits`, with long runs in the file.
  void for_each_chunk(FunctionRef<bool(const FileMove&)> fits,
                      FunctionRef<void(FileMove)> visit) const;

  /// Makes the move, with `buffer` standing for the file: it has the bytes of `stored()` from
  /// `offset` on. Blocks until it is done.
  void run_with(const Storage& buffer, std::size_t offset) const;

  /// Makes a move from a file by packing its runs into `buffer`. `read` is given them all, each
  /// with its offset in the buffer as the destination and in the file as the source.
  void run_packed(const Storage& buffer,
                  FunctionRef<void(std::span<const backend::Run>)> read) const;

 private:
  FileMove(Move move, Side file_side) noexcept : move_(std::move(move)), file_side_(file_side) {}

  [[nodiscard]] const Place& memory_place() const noexcept {
    return move_.place(file_side_ == Side::Src ? Side::Dst : Side::Src);
  }

  Move move_;  // The file's side has no storage, and its offsets count from the start of the file.
  Side file_side_;
};

}  // namespace ferry::detail
