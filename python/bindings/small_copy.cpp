#include "small_copy.hpp"

#include <algorithm>
#include <array>

#include <ferry/pending.hpp>

#include "element_types.hpp"
#include "foreign.hpp"
#include "viewable.hpp"

namespace ferry::python {
namespace {

/// The GIL is held throughout, which keeps other Python threads from submitting work on the same
/// bytes. This many take a small part of the interval at which Python switches threads.
constexpr std::int64_t largest_small_copy = 2 << 20;

}  // namespace

bool try_small_copy(const TensorLike& dst, const TensorLike& src) {
  if (as_viewable(dst.object) || as_viewable(src.object)) return false;
  Foreign target;
  Foreign source;
  if (!target.peek(dst.object) || target.is_read_only() || !source.peek(src.object)) return false;
  const DLTensor& to = target.tensor();
  const DLTensor& from = source.tensor();

  const std::optional<DType> dst_dtype = from_dlpack(to.dtype);
  const std::optional<DType> src_dtype = from_dlpack(from.dtype);
  const std::span<const std::int64_t> extents = extents_of(to);
  if (!dst_dtype || !src_dtype || extents.size() > Shape::max_rank ||
      !std::ranges::equal(extents, extents_of(from))) {
    return false;
  }
  // Plain bytes, such as a `bytearray`, take the other side's dtype instead of being cast.
  if (dst_dtype != src_dtype && (target.is_untyped(dst.object) || source.is_untyped(src.object))) {
    return false;
  }

  const auto dst_width = static_cast<std::int64_t>(dtype_bits(*dst_dtype) / 8);
  const auto src_width = static_cast<std::int64_t>(dtype_bits(*src_dtype) / 8);
  std::array<backend::Axis, Shape::max_rank> axes;
  std::int64_t elements = 1;
  for (std::size_t i = extents.size(); i-- > 0;) {
    backend::Axis& axis = axes[i];
    axis.extent = extents[i];
    if (__builtin_mul_overflow(to.strides ? to.strides[i] : elements, dst_width,
                               &axis.dst_stride) ||
        __builtin_mul_overflow(from.strides ? from.strides[i] : elements, src_width,
                               &axis.src_stride) ||
        __builtin_mul_overflow(elements, axis.extent, &elements) || elements > largest_small_copy) {
      return false;
    }
  }
  return elements * std::max(dst_width, src_width) <= largest_small_copy &&
         copy_if_settled(first_element(to), first_element(from),
                         {*dst_dtype, *src_dtype, std::span(axes).first(extents.size())});
}

}  // namespace ferry::python
