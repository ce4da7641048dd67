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

/// The first element of one side of a move. Whoever holds the move keeps the storage alive.
struct Place {
  const Storage* storage;
  std::size_t offset;
  DType dtype;
};

enum class Side : std::uint8_t { Dst, Src };

/// What every copy, fill, gather and scatter comes down to: elements from one strided place to
/// another. It is checked, and not empty.
struct Move {
  Place dst;
  Place src;  ///< A fill has no source storage, and its source strides are zero.
  SmallVector<backend::Axis, 4> axes;
  std::vector<backend::Row> rows;
  std::optional<Scalar> value;  ///< Of a fill, in the destination's dtype.

  static Move bytes(const Storage& dst, std::size_t dst_offset, const Storage& src,
                    std::size_t src_offset, std::size_t size);

  [[nodiscard]] const Place& place(Side side) const noexcept {
    return side == Side::Dst ? dst : src;
  }
  [[nodiscard]] backend::StridedCopy geometry() const noexcept {
    return {dst.dtype, src.dtype, axes, rows};
  }
  [[nodiscard]] std::size_t elements() const noexcept;
  /// The size of the elements on the wider side.
  [[nodiscard]] std::size_t widest_bytes() const noexcept;

  /// Makes it go the other way. It is no fill.
  void swap_sides() noexcept;

  /// Drops axes of one element, turns evenly spaced rows into an axis, orders the axes as the
  /// destination lies in memory, and merges neighbours. What follows needs this done.
  void simplify();

  /// How many elements at a time lie side by side on both sides.
  [[nodiscard]] std::size_t run_length() const noexcept;
  /// Whether it is one run of bytes that do not change.
  [[nodiscard]] bool is_plain() const noexcept {
    return !value && dst.dtype == src.dtype && run_length() == elements();
  }
  /// Visits the runs of a move that changes no dtype, relative to the two first elements.
  void for_each_run(FunctionRef<void(const backend::Run&)> visit) const;

  /// A move of one side onto itself: its runs are the bytes that this one touches there.
  [[nodiscard]] Move footprint(Side side) const;

  /// The offsets from the lowest byte that it touches on one side to the highest.
  [[nodiscard]] Range reach(Side side) const noexcept;

  /// Visits moves that make up this one, each halved until it `fits`, and cut so that they keep
  /// long runs on the sides that are asked for. One element always fits.
  void for_each_chunk(FunctionRef<bool(const Move&)> fits, bool keep_dst, bool keep_src,
                      FunctionRef<void(Move)> visit) const;
  /// The same, into moves of at most `limit` widest bytes.
  void for_each_chunk(std::size_t limit, bool keep_dst, bool keep_src,
                      FunctionRef<void(Move)> visit) const {
    const auto fits = [limit](const Move& chunk) { return chunk.widest_bytes() <= limit; };
    for_each_chunk(fits, keep_dst, keep_src, visit);
  }
};

/// A move made in two, by way of a buffer.
struct SplitMove {
  Move near;  ///< Between the buffer and one side.
  Move far;   ///< Between the buffer and the other.
};

/// Sends `move` through `buffer`, packed as `dtype` in the order in which `side` lies in memory. So
/// the near move has the longest runs that it can, and the far one changes the layout.
SplitMove split_move(const Move& move, Side side, const Storage& buffer, DType dtype);

}  // namespace ferry::detail
