#include "encodings/encoding.hpp"

#include <algorithm>

#include "base/checked.hpp"
#include "base/dtype.hpp"

namespace ferry::encodings {
namespace {

constexpr std::size_t window_alignment = 16;

Range rows_for(const Encoding& encoding, const Part& part, Range rows) {
  const StackedRow first(rows.begin, encoding.matrix_rows());
  const StackedRow last(rows.end - 1, encoding.matrix_rows());
  return {part.first_row(first),
          std::min(part.first_row(last) + part.down.cells, (last.matrix + 1) * part.rows)};
}

Range columns_for(const Encoding& encoding, const Part& part, Range columns) {
  const bool is_by_group = part.role != Role::Codes && part.role != Role::GroupIndices;
  if (is_by_group && encoding.is_reordered) return {0, part.columns};
  return {part.across.first_cell(columns.begin),
          std::min(part.across.first_cell(columns.end - 1) + part.across.cells, part.columns)};
}

}  // namespace

const Part* Encoding::find(Role role) const noexcept {
  const auto found = std::ranges::find(parts, role, &Part::role);
  return found == parts.end() ? nullptr : &*found;
}

Tile::Tile(const Encoding& encoding, Range rows, Range columns)
    : encoding_(&encoding), rows_(rows) {
  const std::size_t block = encoding.codes().across.weights;
  columns_ = {columns.begin / block * block,
              std::min(detail::round_up(columns.end, block), encoding.columns())};
  for (const Part& part : encoding.parts) {
    Window& window = windows_[static_cast<std::size_t>(part.role)];
    window.rows = rows_for(encoding, part, rows_);
    window.columns = columns_for(encoding, part, columns_);
    window.offset = detail::round_up(nbytes_, window_alignment);
    window.pitch = window.columns.size() * detail::element_size(part.dtype);
    nbytes_ = window.offset + window.rows.size() * window.pitch;
  }
}

}  // namespace ferry::encodings
