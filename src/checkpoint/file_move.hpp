#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include <ferry/buffer_view.hpp>

#include "transfer/move.hpp"

/// Moves between files and memory. The file's side of one has no storage, and its offsets count
/// from the start of the file.
namespace ferry::detail {

/// Stands for a tensor in a file, so that it can be sliced and checked as any view is. It has no
/// memory.
BufferView stored_view(DType dtype, const Shape& shape);

/// `copy(dst, stored)` and `copy(stored, src)`, for a tensor that starts at `offset`. Empty if
/// there is nothing to move.
std::optional<Move> move_from_file(const char* operation, const BufferView& dst,
                                   const BufferView& stored, std::uint64_t offset);
std::optional<Move> move_to_file(const char* operation, const BufferView& stored,
                                 std::uint64_t offset, const BufferView& src);

/// Makes a move between two memories, and blocks until it is done.
void run_piece(Move move);

}  // namespace ferry::detail
