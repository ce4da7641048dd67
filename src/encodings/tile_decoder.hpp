#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "encodings/decoders.hpp"
#include "encodings/encoding.hpp"
#include "kernels/cast.hpp"
#include "kernels/float_mode.hpp"

namespace ferry::encodings {

/// Decodes the rows of a tile on the calling thread. It decodes about a thousand weights at a time
/// to f32, which stay in the L1 cache, and rounds them once to the destination's dtype.
class TileDecoder {
 public:
  /// `bytes` is the tile's buffer. Throws `BadFormat` if its group indices are invalid.
  TileDecoder(const Tile& tile, const std::byte* bytes, DType dst_dtype, kernels::Store store);
  TileDecoder(const TileDecoder&) = delete;
  TileDecoder& operator=(const TileDecoder&) = delete;
  /// Fences any streaming stores, so that other threads see the output.
  ~TileDecoder();

  /// Decodes `columns` of one row, and writes them contiguously at `dst`.
  void decode(std::size_t row, Range columns, std::byte* dst);

 private:
  /// One row of a part, unpacked to floats.
  struct Terms {
    const Part* part = nullptr;
    std::vector<float> values;
    std::size_t row = SIZE_MAX;  // The row that `values` was unpacked for.
  };

  void list_groups(const Part& indices);
  [[nodiscard]] const std::byte* cells(const Part& part, std::size_t part_row) const noexcept;
  /// Unpacks `count` of a part's numbers for one row of weights, starting at column `first` of the
  /// part's window.
  void unpack(const Part& part, StackedRow row, std::size_t first, std::size_t count,
              float* dst) const;
  void unpack_along(const std::byte* words, std::size_t count, float* dst) const;
  void unpack_across(const Part& part, StackedRow row, std::size_t first, std::size_t count,
                     float* dst) const;
  bool refresh(Terms& terms, StackedRow row) const;
  void prepare(StackedRow row);
  template <class Visit>
  void for_each_group_run(Range columns, Visit visit) const;
  void rescale(Range columns, float* values) const;
  [[nodiscard]] bool can_look_up(Range columns) const noexcept;
  void look_up(StackedRow row, Range columns, std::byte* dst) const;

  const kernels::DefaultFloatMode float_mode_;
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
  // The group of each of the tile's columns. Empty if the groups are in order.
  std::vector<std::int32_t> group_of_;
};

}  // namespace ferry::encodings
