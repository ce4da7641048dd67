#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include <ferry/backend.hpp>
#include <ferry/detail/fwd.hpp>
#include <ferry/detail/small_vector.hpp>
#include <ferry/scalar.hpp>

#include "base/function_ref.hpp"
#include "base/range_map.hpp"

namespace ferry::detail {

/// The first element of one side of a move. The holder of the move must keep the storage alive.
struct Place {
  const Storage* storage;
  std::size_t offset;
  DType dtype;
};

enum class Side : std::uint8_t { Dst, Src };

/// A transfer of elements from one strided place to another. Every copy, fill, gather and scatter
/// is a list of moves. A move has been checked, and is never empty.
struct Move {
  Place dst;
  Place src;  ///< A fill has no source storage, and its source strides are zero.
  SmallVector<backend::Axis, 4> axes;
  std::vector<backend::Row> rows;  ///< If there are any, the axes are repeated at each offset.
  std::optional<Scalar> value;     ///< Set for a fill, in the destination's dtype.

  static Move bytes(const Storage& dst, std::size_t dst_offset, const Storage& src,
                    std::size_t src_offset, std::size_t size);

  [[nodiscard]] const Place& place(Side side) const noexcept {
    return side == Side::Dst ? dst : src;
  }
  [[nodiscard]] backend::StridedCopy geometry() const noexcept {
    return {dst.dtype, src.dtype, axes, rows};
  }
  [[nodiscard]] std::size_t elements() const noexcept;
  /// Returns the size of all the elements in the wider of the two dtypes.
  [[nodiscard]] std::size_t widest_bytes() const noexcept;

  /// Reverses the direction. The move must not be a fill.
  void swap_sides() noexcept;

  /// Drops axes of one element, turns evenly spaced rows into an axis, orders the axes as the
  /// destination lies in memory, and merges neighbours. The functions below expect a simplified
  /// move.
  void simplify();

  /// Returns the number of elements in a run, which is a stretch that is contiguous on both sides.
  [[nodiscard]] std::size_t run_length() const noexcept;
  /// Whether the move copies one run of bytes unchanged.
  [[nodiscard]] bool is_plain() const noexcept {
    return !value && dst.dtype == src.dtype && run_length() == elements();
  }
  /// Visits the runs, with offsets from each side's first element. The move must not change dtype.
  void for_each_run(FunctionRef<void(const backend::Run&)> visit) const;

  /// Returns a move of one side onto itself, whose runs are the bytes that this move touches there.
  [[nodiscard]] Move footprint(Side side) const;

  /// Returns the range from the lowest byte that the move touches on one side to the highest.
  [[nodiscard]] Range reach(Side side) const noexcept;

  /// Halves the move until each piece `fits`, and visits the pieces. The cuts keep the runs long on
  /// the sides that `keep_dst` and `keep_src` choose. `fits` must accept a single element.
  void for_each_chunk(FunctionRef<bool(const Move&)> fits, bool keep_dst, bool keep_src,
                      FunctionRef<void(Move)> visit) const;
  /// Cuts the move into pieces whose `widest_bytes` is at most `limit`.
  void for_each_chunk(std::size_t limit, bool keep_dst, bool keep_src,
                      FunctionRef<void(Move)> visit) const {
    const auto fits = [limit](const Move& chunk) { return chunk.widest_bytes() <= limit; };
    for_each_chunk(fits, keep_dst, keep_src, visit);
  }
};

/// A move that is made in two legs, through a buffer.
struct SplitMove {
  Move near;  ///< Between the buffer and the side that was given to `split_move`.
  Move far;   ///< Between the buffer and the other side.
};

/// Splits `move` so that it passes through `buffer`. The buffer is packed as `dtype`, in the order
/// in which `side` lies in memory. So the near leg has the longest possible runs, and the far leg
/// changes the layout.
SplitMove split_move(const Move& move, Side side, const Storage& buffer, DType dtype);

}  // namespace ferry::detail
