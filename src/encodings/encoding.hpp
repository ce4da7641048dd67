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
  GroupIndices,  ///< Each column's group, for schemes that may reorder columns.
};
inline constexpr std::size_t role_count = 6;

/// How numbers are packed into a part's cells.
enum class Packing : std::uint8_t {
  None,        ///< Each cell is one number.
  GgufBlocks,  ///< The cells are the bytes of blocks.
  E2M1,        ///< Two 4-bit floats in a byte, the low one first.
  AlongRows,   ///< Each row of 32-bit words is a stream of fields, starting at the low bits.
  AcrossRows,  ///< Each column of 32-bit words is such a stream.
  /// Like `AcrossRows`, but each field is stored as its value minus one. If a word holds whole
  /// fields, the writer subtracted from all of them at once, so a field may have borrowed from its
  /// neighbour.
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
  std::size_t rows;  ///< The number of rows for each matrix.
  std::size_t columns;
  std::int64_t row_stride;  ///< In cells.
  std::int64_t column_stride;
  Grouping down = {};
  Grouping across = {};
  Packing packing = Packing::None;

  /// The first row of this part that is needed to decode a row of weights.
  [[nodiscard]] std::size_t first_row(StackedRow row) const noexcept {
    return row.matrix * rows + down.first_cell(row.within);
  }
};

/// How one tensor's weights are stored.
struct Encoding {
  std::string_view name;
  Shape shape;              ///< The last axis runs along the rows.
  std::vector<Part> parts;  ///< The codes come first.
  const detail::GgufType* gguf_type = nullptr;
  unsigned bits = 0;           ///< The width of a packed field.
  float zero_point = 0;        ///< Added to any stored zero points.
  bool divides = false;        ///< The scales are divided by the global scale, not multiplied.
  bool is_reordered = false;   ///< Any column may be in any group.
  bool is_transposed = false;  ///< The decoded tensor has the last two axes swapped.

  [[nodiscard]] std::size_t columns() const { return extent_from_end(1); }
  [[nodiscard]] std::size_t matrix_rows() const { return extent_from_end(2); }
  [[nodiscard]] const Part& codes() const noexcept { return parts.front(); }
  /// Returns null if no part has that role.
  [[nodiscard]] const Part* find(Role role) const noexcept;

 private:
  [[nodiscard]] std::size_t extent_from_end(std::size_t place) const {
    return place > shape.rank() ? 1 : static_cast<std::size_t>(shape[shape.rank() - place]);
  }
};

/// A rectangle of weights, and the cells that are needed to decode it. The cells lie in one buffer,
/// with a row-major window for each part.
class Tile {
 public:
  struct Window {
    Range rows;
    Range columns;
    std::size_t offset;  ///< The byte offset in the buffer.
    std::size_t pitch;   ///< The bytes in a row.
  };

  /// Widens `columns` to whole blocks of codes.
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
