#include <algorithm>
#include <limits>
#include <numeric>

#include <ferry/shape.hpp>

#include "base/checked.hpp"

namespace ferry {

using detail::fail;

void Shape::check() const {
  const std::span<const std::int64_t> extents = extents_;
  if (extents.size() > max_rank) {
    fail(ErrorCode::InvalidArgument, "Shape: rank ", extents.size(), " is above the limit of ",
         max_rank);
  }
  // Extents of zero are skipped, so that the strides of an empty tensor cannot overflow either.
  std::int64_t product = 1;
  for (const std::int64_t extent : extents) {
    if (extent < 0) {
      fail(ErrorCode::InvalidArgument, "Shape: ", detail::list(extents), " has a negative extent");
    }
    if (extent != 0 && __builtin_mul_overflow(product, extent, &product)) {
      fail(ErrorCode::OutOfRange, "Shape: the number of elements in ", detail::list(extents),
           " overflows");
    }
  }
}

std::size_t Shape::elements() const noexcept {
  return detail::as_size(std::accumulate(begin(), end(), std::int64_t{1}, std::multiplies()));
}

std::int64_t Shape::operator[](std::size_t axis) const {
  if (axis >= rank()) fail(ErrorCode::OutOfRange, "Shape: ", *this, " has no axis ", axis);
  return extents_[axis];
}

std::size_t byte_size(const Shape& shape, DType dtype) {
  const std::size_t elements = shape.elements();
  const std::size_t bits = dtype_bits(dtype);
  // Eight elements take `bits` bytes. Counting that way keeps the total bits from overflowing.
  const std::size_t odd_bits = elements % 8 * bits;
  if (odd_bits % 8 != 0) {
    fail(ErrorCode::InvalidArgument, detail::tensor_type(dtype, shape), " does not end on a byte");
  }
  std::int64_t bytes = 0;
  if (__builtin_mul_overflow(elements / 8, bits, &bytes) ||
      __builtin_add_overflow(bytes, odd_bits / 8, &bytes)) {
    fail(ErrorCode::OutOfRange, "the size in bytes of ", detail::tensor_type(dtype, shape),
         " overflows");
  }
  return detail::as_size(bytes);
}

std::string to_string(const Shape& shape) { return detail::list(shape.extents()); }

}  // namespace ferry
