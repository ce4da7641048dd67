#include "checkpoint/encoding_builder.hpp"

#include <algorithm>
#include <cstring>

#include "base/checked.hpp"
#include "base/dtype.hpp"
#include "base/layout.hpp"
#include "checkpoint/catalog.hpp"
#include "formats/safetensors_dtypes.hpp"

namespace ferry::detail {
namespace {

using encodings::Grouping;

std::size_t cell_count(std::size_t weights, Grouping grouping) {
  const std::size_t shares = checked_mul("its size", weights, grouping.cells);
  return shares / grouping.weights + (shares % grouping.weights == 0 ? 0 : 1);
}

/// Shortens a group that is longer than its axis, which has `weights` elements, to that length.
Grouping clamped_to_axis(std::size_t weights, Grouping grouping) noexcept {
  if (grouping.cells == 1) grouping.weights = std::clamp<std::size_t>(weights, 1, grouping.weights);
  return grouping;
}

Strides without_ones(const Shape& shape) {
  Strides extents;
  for (const std::int64_t extent : shape) {
    if (extent != 1) extents.push_back(extent);
  }
  return extents;
}

/// The shape of `tensor`, counted in cells of the part's dtype. If blocks of bytes have an axis of
/// their own, it is merged into the rows.
Shape shape_as_part(const TensorInfo& tensor, const PartLayout& layout, std::size_t rank) {
  Strides extents(tensor.shape.extents());
  if (layout.packing == encodings::Packing::GgufBlocks) {
    extents.back() = as_signed(cell_count(as_size(extents.back()), layout.across));
  } else if (layout.dtype && !extents.empty()) {
    extents.back() = checked_mul("its size", extents.back(), as_signed(dtype_bits(tensor.dtype))) /
                     as_signed(dtype_bits(*layout.dtype));
  }
  if (layout.packing == encodings::Packing::E2M1 && extents.size() == rank + 1) {
    extents[rank - 1] = checked_mul("its size", extents[rank - 1], extents.back());
    extents.pop_back();
  }
  return extents;
}

}  // namespace

EncodingBuilder::EncodingBuilder(const Catalog& catalog, const TensorInfo& codes,
                                 std::string_view stem)
    : catalog_(catalog), stem_(stem), taken_{&codes} {}

const TensorInfo* EncodingBuilder::find(std::string_view ending) const {
  return catalog_.by_name.find(std::string(stem_).append(ending));
}

const TensorInfo* EncodingBuilder::take(std::string_view ending) {
  const TensorInfo* tensor = find(ending);
  if (tensor) taken_.push_back(tensor);
  return tensor;
}

const TensorInfo& EncodingBuilder::need(std::string_view ending, std::span<const DType> dtypes) {
  const TensorInfo* tensor = take(ending);
  if (tensor == nullptr) {
    fail(ErrorCode::BadFormat, quote(std::string(stem_).append(ending)),
         " is missing; if this is one shard of a model, open the model's folder");
  }
  if (std::ranges::find(dtypes, tensor->dtype) == dtypes.end() || tensor->block_elements > 1) {
    fail(ErrorCode::BadFormat, describe_stored(*tensor), " should be of a dtype such as ",
         safetensors_name(dtypes.front()));
  }
  return *tensor;
}

std::vector<std::int64_t> EncodingBuilder::read_integers(const TensorInfo& tensor) const {
  const StoredTensor stored = catalog_.stored(tensor);
  if (tensor.shape.elements() > Shape::max_rank || !is_row_major(stored.layout)) {
    fail(ErrorCode::BadFormat, describe_stored(tensor), " should be a short list");
  }
  const std::string bytes = stored.file->read_text(stored.offset, tensor.nbytes);
  const std::size_t size = element_size(tensor.dtype);
  std::vector<std::int64_t> values;
  for (std::size_t at = 0; at < bytes.size(); at += size) {
    values.push_back(as_signed(little_endian(std::string_view(bytes).substr(at, size))));
  }
  return values;
}

Shape EncodingBuilder::expected_shape(const PartLayout& layout) const {
  Strides extents(encoding.shape.extents());
  extents.back() = as_signed(cell_count(encoding.columns(), layout.across));
  if (extents.size() == 1) return extents;
  std::int64_t& rows = extents[extents.size() - 2];
  rows = as_signed(cell_count(encoding.matrix_rows(), layout.down));
  if (layout.is_transposed) std::swap(rows, extents.back());
  return extents;
}

/// Whether the part is a single number that applies to every matrix of a stack.
bool EncodingBuilder::is_shared(const TensorInfo& tensor, const PartLayout& layout) const {
  return tensor.shape.elements() == 1 && layout.packing == encodings::Packing::None &&
         layout.down.weights >= encoding.matrix_rows() &&
         layout.across.weights >= encoding.columns();
}

/// Axes of extent 1 are ignored if the ranks differ, because some writers drop them.
bool EncodingBuilder::fits(const TensorInfo& tensor, const PartLayout& layout) const {
  if (is_shared(tensor, layout)) return true;
  const Shape expected = expected_shape(layout);
  const Shape found = shape_as_part(tensor, layout, expected.rank());
  return found.rank() == expected.rank() ? found == expected
                                         : without_ones(found) == without_ones(expected);
}

void EncodingBuilder::add(encodings::Role role, const TensorInfo& tensor,
                          const PartLayout& layout) {
  const Shape expected = expected_shape(layout);
  const DType dtype = layout.dtype.value_or(tensor.dtype);
  if (!fits(tensor, layout)) {
    fail(ErrorCode::BadFormat, describe_stored(tensor), " should be ", safetensors_name(dtype),
         expected, " for weights of ", encoding.shape);
  }
  const StoredTensor stored = catalog_.stored(tensor);
  encodings::Part part{role, stored.file, stored.offset, dtype};
  part.rows = cell_count(encoding.matrix_rows(), layout.down);
  part.columns = cell_count(encoding.columns(), layout.across);
  part.down = clamped_to_axis(encoding.matrix_rows(), layout.down);
  part.across = role == encodings::Role::Codes ? layout.across
                                               : clamped_to_axis(encoding.columns(), layout.across);
  part.packing = layout.packing;

  if (!is_shared(tensor, layout) && expected.elements() > 0) {
    const auto width = as_size(expected[expected.rank() - 1]);
    const Shape flat{expected.elements() / width, width};
    std::optional<Layout> cells;
    if (is_row_major(stored.layout)) {
      cells = row_major(flat);
    } else if (dtype_bits(dtype) == dtype_bits(tensor.dtype)) {
      cells = reshape(stored.layout, flat);
    }
    if (!cells) fail(ErrorCode::Unsupported, describe_stored(tensor), " is not stored in rows");
    part.row_stride = cells->strides[layout.is_transposed ? 1 : 0];
    part.column_stride = cells->strides[layout.is_transposed ? 0 : 1];
  }
  encoding.parts.push_back(part);
}

std::string describe_stored(const TensorInfo& tensor) {
  return concat(quote(tensor.name), " (", tensor.dtype_name, tensor.shape, ')');
}

}  // namespace ferry::detail
