#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "encodings/decoders.hpp"
#include "encodings/encoding.hpp"
#include "kernels/cast.hpp"

namespace ferry::encodings {

/// Decodes the rows of a tile on the calling thread. A few thousand weights at a time go through
/// f32 in the core's nearest cache, and are rounded once.
class TileDecoder {
 public:
  /// `bytes` is the tile's buffer. Throws `BadFormat` if it gives a column a group that cannot be.
  TileDecoder(const Tile& tile, const std::byte* bytes, DType dst_dtype, kernels::Store store);
  TileDecoder(const TileDecoder&) = delete;
  TileDecoder& operator=(const TileDecoder&) = delete;
  /// Other threads see what it has written from then on.
  ~TileDecoder();

  /// Writes these columns of a row side by side.
  void decode(std::size_t row, Range columns, std::byte* dst);

 private:
  /// One row of a part, as numbers.
  struct Terms {
    const Part* part = nullptr;
    std::vector<float> values;
    std::size_t row = SIZE_MAX;  // Of the part: the one that `values` is from.
  };

  void list_groups(const Part& indices);
  [[nodiscard]] const std::byte* cells(const Part& part, std::size_t part_row) const noexcept;
  /// `count` of a part's numbers for a row of weights, from the window's column `first` on.
  void unpack(const Part& part, StackedRow row, std::size_t first, std::size_t count,
              float* dst) const;
  void unpack_along(const std::byte* words, std::size_t count, float* dst) const;
  void unpack_across(const Part& part, StackedRow row, std::size_t first, std::size_t count,
                     float* dst) const;
  bool refresh(Terms& terms, StackedRow row) const;
  void prepare(StackedRow row);
  template <class Visit>
  void for_each_stretch(Range columns, Visit visit) const;
  void rescale(Range columns, float* values) const;
  [[nodiscard]] bool can_look_up(Range columns) const noexcept;
  void look_up(StackedRow row, Range columns, std::byte* dst) const;

  const Tile& tile_;
  const Encoding& encoding_;
  const std::byte* const bytes_;
  const kernels::KernelSet& kernels_;
  const Decoders& decoders_;
  const BlockDecoder decode_blocks_;
  const kernels::Cast round_;
  const kernels::Store store_;
  const std::size_t matrix_rows_;
  const Part* const global_scale_;
  const NibbleLevels* const nibble_levels_;  // Null unless the codes are nibbles along the rows.

  Terms scales_;
  Terms zero_points_;
  Terms biases_;
  std::vector<std::int32_t> group_of_;  // For the tile's columns. Empty if they are in order.
};

}  // namespace ferry::encodings
