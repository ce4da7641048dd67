#include "small_copy.hpp"

#include <algorithm>
#include <array>

#include <ferry/pending.hpp>

#include "element_types.hpp"
#include "foreign.hpp"
#include "viewable.hpp"

namespace ferry::python {
namespace {

// A small copy holds the GIL throughout, which keeps other Python threads from submitting work on
// the same bytes. That also stalls those threads, so the size limit is lower if there are any.
constexpr std::int64_t largest_among_threads = 1 << 20;
constexpr std::int64_t largest_small_copy = 16 << 20;

bool is_only_python_thread() noexcept {
  PyThreadState* own = PyThreadState_Get();
  return PyInterpreterState_ThreadHead(PyThreadState_GetInterpreter(own)) == own &&
         PyThreadState_Next(own) == nullptr;
}

bool is_small(std::int64_t bytes) noexcept {
  return bytes <= largest_among_threads || (bytes <= largest_small_copy && is_only_python_thread());
}

}  // namespace

bool try_small_copy(const TensorLike& dst, const TensorLike& src) {
  if (as_viewable(dst.object) || as_viewable(src.object)) return false;
  ForeignTensor target;
  ForeignTensor source;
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
  std::size_t rank = 0;
  std::int64_t elements = 1;
  for (std::size_t i = extents.size(); i-- > 0;) {
    backend::Axis axis{.extent = extents[i]};
    const auto in_bytes = [&](const DLTensor& side, std::int64_t width, std::int64_t& stride) {
      return !__builtin_mul_overflow(side.strides ? side.strides[i] : elements, width, &stride);
    };
    if (!in_bytes(to, dst_width, axis.dst_stride) || !in_bytes(from, src_width, axis.src_stride)) {
      return false;
    }
    // Axes that are dense on both sides count as one, which saves checking and planning each.
    const bool is_dense =
        rank == 1 && axes[0].dst_stride == dst_width && axes[0].src_stride == src_width &&
        axis.dst_stride == elements * dst_width && axis.src_stride == elements * src_width;
    if (__builtin_mul_overflow(elements, axis.extent, &elements) || elements > largest_small_copy) {
      return false;
    }
    if (is_dense) {
      axes[0].extent = elements;
    } else {
      axes[rank++] = axis;
    }
  }
  return is_small(elements * std::max(dst_width, src_width)) &&
         copy_if_settled(first_element(to), first_element(from),
                         {*dst_dtype, *src_dtype, std::span(axes).first(rank)});
}

}  // namespace ferry::python
