#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include <ferry/buffer_view.hpp>
#include <ferry/quantized_rows.hpp>

#include "encodings/encoding.hpp"
#include "transfer/file_move.hpp"

namespace ferry::detail {

/// Tiles that are kept side by side each start at a multiple of this.
inline constexpr std::size_t tile_alignment = 64;

/// A move that decodes quantised weights into memory. It covers evenly spaced rows and columns of
/// one tile. The holder must keep the encoding and the memory alive.
class DecodeMove {
 public:
  /// Returns the moves that make up `copy(dst, weights)`, each with a tile that fits a slot.
  /// `weights` must be a slice of a `stored_view` of f32 in the encoding's shape, and `dst` must
  /// have a dtype. The tiles do not depend on where `dst` is.
  static std::vector<DecodeMove> plan(const char* operation, const BufferView& dst,
                                      const BufferView& weights,
                                      const encodings::Encoding& encoding);

  [[nodiscard]] encodings::Tile tile() const;
  /// Returns the tile's offset in a buffer that keeps all the tiles of one plan side by side.
  [[nodiscard]] std::size_t kept_offset() const noexcept { return kept_offset_; }
  [[nodiscard]] const Storage& memory() const noexcept { return *dst_.storage; }

  /// Returns the move that reads the tile's window of `part` from its file, for a tile that starts
  /// at `offset` in `buffer`.
  [[nodiscard]] static FileMove fetch(const encodings::Tile& tile, const encodings::Part& part,
                                      const Storage* buffer, std::size_t offset);

  // The two `run_` functions decode the tile at `offset` in `buffer`, and block until the weights
  // are in place.

  /// Whether `run_on_device` can be called.
  [[nodiscard]] bool device_can_decode() const;
  /// Uploads the encoded tile into `scratch` on the device, and decodes it there.
  void run_on_device(const Storage& buffer, std::size_t offset, const Storage& scratch) const;

  /// Whether each row of the destination is one run of host memory, so that `run_on_host` needs no
  /// slot.
  [[nodiscard]] bool decodes_in_place() const noexcept;
  void run_on_host(const Storage& buffer, std::size_t offset, const Storage* slot) const;

 private:
  /// Evenly spaced rows or columns of the weights, and their stride in the destination.
  struct Positions {
    std::size_t first;
    std::size_t step;
    std::size_t count;
    std::int64_t dst_stride;

    [[nodiscard]] Range span() const noexcept { return {first, first + (count - 1) * step + 1}; }
  };

  DecodeMove(const encodings::Encoding& encoding, Place dst, Positions rows,
             Positions columns) noexcept
      : encoding_(&encoding), dst_(dst), rows_(rows), columns_(columns) {}

  void cut_into(std::vector<DecodeMove>& moves) const;
  [[nodiscard]] Positions DecodeMove::* axis_to_cut() const;
  DecodeMove split_off(Positions DecodeMove::* axis);

  /// Returns the move to the destination from every `row_step`th row at `src`, where each row takes
  /// `pitch` bytes.
  [[nodiscard]] Move from_rows(Place src, std::size_t pitch, std::size_t row_step) const;
  [[nodiscard]] Move from_tile(const encodings::Tile& tile) const;

  const encodings::Encoding* encoding_;
  Place dst_;
  Positions rows_;
  Positions columns_;
  std::size_t kept_offset_ = 0;
};

/// Returns the size of a buffer that keeps all the tiles of one plan side by side.
std::size_t kept_bytes(const std::vector<DecodeMove>& moves);

}  // namespace ferry::detail
