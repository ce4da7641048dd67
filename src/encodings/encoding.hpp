#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include <ferry/shape.hpp>

#include "base/range_map.hpp"
#include "encodings/gguf_types.hpp"

namespace ferry::detail {
class File;
}

/// Quantised tensors. Every scheme is a case of one formula, worked in f32:
///
///     weight = (level(code) - zero point) * (scale * global scale) + bias
///
/// The weights are seen as rows: those of one matrix, or of a stack of matrices in turn. Each term
/// comes from a *part*, which is a stored tensor seen as rows of *cells*.
namespace ferry::encodings {

using detail::Range;

enum class Role : std::uint8_t {
  Codes,
  Scales,
  ZeroPoints,
  Biases,
  GlobalScale,
  GroupIndices,  ///< Each column's group, where that need not follow from its position.
};
inline constexpr std::size_t role_count = 6;

/// How a part's cells give numbers.
enum class Packing : std::uint8_t {
  None,        ///< Each cell is one.
  GgufBlocks,  ///< The cells are the bytes of blocks.
  E2M1,        ///< Two 4-bit floats in a byte, the low one first.
  AlongRows,   ///< A row of 32-bit words is a stream of fields, from the low bits on.
  AcrossRows,  ///< So is each column of words.
  /// The same, for fields that were stored less one. Where a word holds whole fields, one was taken
  /// from all of them in a single subtraction, which may have borrowed from a neighbour.
  AcrossRowsLessOne,
  /// A word's nibbles belong to rows 0, 2, 4, 6, 1, 3, 5 and 7.
  AcrossRowsInterleaved,
};

/// Along one axis, each `weights` weights share `cells` cells. The last such group may be short.
struct Grouping {
  std::size_t weights = 1;
  std::size_t cells = 1;

  [[nodiscard]] std::size_t first_cell(std::size_t weight) const noexcept {
    // Decoding asks this for every row, and a division takes as long as decoding fifty weights.
    const bool shifts = std::has_single_bit(weights);
    return (shifts ? weight >> std::countr_zero(weights) : weight / weights) * cells;
  }
};

struct StackedRow {
  StackedRow(std::size_t row, std::size_t matrix_rows) noexcept
      : matrix(row / matrix_rows), within(row % matrix_rows) {}

  std::size_t matrix;
  std::size_t within;
};

struct Part {
  Role role;
  const detail::File* file;
  std::uint64_t offset;
  DType dtype;
  std::size_t rows;  ///< For each matrix.
  std::size_t columns;
  std::int64_t row_stride;  ///< In cells.
  std::int64_t column_stride;
  Grouping down = {};
  Grouping across = {};
  Packing packing = Packing::None;

  /// The first of its rows that serve a row of weights.
  [[nodiscard]] std::size_t first_row(StackedRow row) const noexcept {
    return row.matrix * rows + down.first_cell(row.within);
  }
};

/// How one tensor's weights are stored.
struct Encoding {
  std::string_view name;
  Shape shape;              ///< The last axis runs along the rows.
  std::vector<Part> parts;  ///< The codes first.
  const detail::GgufType* gguf_type = nullptr;
  unsigned bits = 0;           ///< Of a packed field.
  float zero_point = 0;        ///< Added to those of the part, if there is one.
  bool divides = false;        ///< By the global scale, instead of multiplying.
  bool is_reordered = false;   ///< Any column may be in any group.
  bool is_transposed = false;  ///< The tensor has the last two axes the other way round.

  [[nodiscard]] std::size_t columns() const { return extent_from_end(1); }
  [[nodiscard]] std::size_t matrix_rows() const { return extent_from_end(2); }
  [[nodiscard]] const Part& codes() const noexcept { return parts.front(); }
  /// Null if it has none.
  [[nodiscard]] const Part* find(Role role) const noexcept;

 private:
  [[nodiscard]] std::size_t extent_from_end(std::size_t place) const {
    return place > shape.rank() ? 1 : static_cast<std::size_t>(shape[shape.rank() - place]);
  }
};

/// A rectangle of weights, and the cells that it takes to decode them. Those lie in one buffer, as
/// a row-major window for each part.
class Tile {
 public:
  struct Window {
    Range rows;
    Range columns;
    std::size_t offset;  ///< In the buffer.
    std::size_t pitch;   ///< The bytes in a row.
  };

  /// Takes in more columns, as far as the edges of the blocks of codes.
  Tile(const Encoding& encoding, Range rows, Range columns);

  [[nodiscard]] const Encoding& encoding() const noexcept { return *encoding_; }
  [[nodiscard]] Range rows() const noexcept { return rows_; }
  [[nodiscard]] Range columns() const noexcept { return columns_; }
  [[nodiscard]] const Window& window(const Part& part) const noexcept {
    return windows_[static_cast<std::size_t>(part.role)];
  }
  /// The size of the buffer.
  [[nodiscard]] std::size_t nbytes() const noexcept { return nbytes_; }

 private:
  const Encoding* encoding_;
  Range rows_;
  Range columns_;
  std::array<Window, role_count> windows_{};
  std::size_t nbytes_ = 0;
};

}  // namespace ferry::encodings
