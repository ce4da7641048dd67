#pragma once

#include <cstdint>
#include <optional>

#include <ferry/buffer_view.hpp>

#include "transfer/move.hpp"

namespace ferry::detail {

/// Returns a view with no memory that stands for a tensor in a file, so that the tensor can be
/// sliced and checked as any view is.
BufferView stored_view(DType dtype, const Shape& shape);

/// Makes a move to or from staging memory, and blocks until it is done.
void run_between_memories(Move move);

/// A move between a file and memory. The holder must keep the memory alive.
class FileMove {
 public:
  /// These two return the moves for `copy(dst, stored)` and `copy(stored, src)`, where the stored
  /// tensor starts at `offset` in its file. Empty if there is nothing to move.
  static std::optional<FileMove> from_file(const char* operation, const BufferView& dst,
                                           const BufferView& stored, std::uint64_t offset);
  static std::optional<FileMove> to_file(const char* operation, const BufferView& stored,
                                         std::uint64_t offset, const BufferView& src);
  /// Turns a move into a file move. The offsets on its `file_side` count from `offset` in the file.
  static std::optional<FileMove> make(std::optional<Move> move, Side file_side,
                                      std::uint64_t offset);

  /// Returns the range of the file from the lowest byte that the move touches to the highest.
  [[nodiscard]] Range stored() const noexcept { return move_.reach(file_side_); }
  /// How many bytes of `stored()` are moved, and in how many separate runs they lie.
  [[nodiscard]] std::size_t stored_bytes() const noexcept;
  [[nodiscard]] std::size_t stored_runs() const;
  [[nodiscard]] std::size_t widest_bytes() const noexcept { return move_.widest_bytes(); }

  [[nodiscard]] const Storage& memory() const noexcept { return *memory_place().storage; }
  /// Whether the move copies one run of bytes unchanged.
  [[nodiscard]] bool is_plain() const noexcept { return move_.is_plain(); }
  /// Returns the move's memory if the move is plain and the host can see that memory. Otherwise the
  /// result is empty.
  [[nodiscard]] std::span<std::byte> host_bytes() const noexcept;

  /// Returns `size` bytes of a plain move, from `start` on.
  [[nodiscard]] FileMove part(std::size_t start, std::size_t size) const;
  /// Halves the move until each piece `fits`, and visits the pieces. The cuts keep the runs in the
  /// file long.
  void for_each_chunk(FunctionRef<bool(const FileMove&)> fits,
                      FunctionRef<void(FileMove)> visit) const;

  /// Makes the move with `buffer` in place of the file, and blocks until it is done. The bytes of
  /// `stored()` lie in `buffer` from `offset` on.
  void run_with(const Storage& buffer, std::size_t offset) const;

  /// Makes a move from a file by packing its runs into `buffer`. `read` must read the runs that it
  /// is given. A run's source offset is in the file, and its destination offset is in the buffer.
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
