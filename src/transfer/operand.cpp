#include "transfer/operand.hpp"

#include <algorithm>
#include <array>

#include "base/checked.hpp"
#include "base/dtype.hpp"
#include "base/layout.hpp"
#include "runtime/internal.hpp"
#include "runtime/open_device.hpp"
#include "runtime/storage.hpp"
#include "runtime/timeline.hpp"

namespace ferry::detail {
namespace {

/// Returns null unless the view has both a dtype and a shape.
const Layout* tensor_layout(const BufferView& view) {
  return view.dtype() ? Internal::layout(view) : nullptr;
}

/// Returns how many elements fill a view that has no shape, or nothing if they do not fit exactly.
std::optional<std::size_t> count_elements(const BufferView& view, DType dtype) {
  if (!holds_whole_elements(view.size(), dtype)) return std::nullopt;
  return checked_mul("the size in bits", view.size(), 8) / dtype_bits(dtype);
}

Place first_element(const BufferView& view, DType dtype) {
  const Layout* layout = tensor_layout(view);
  const std::size_t origin = layout ? as_size(layout->origin) * element_size(dtype) : 0;
  return {Internal::storage(view).get(), view.offset() + origin, dtype};
}

}  // namespace

ByteSet touched_bytes(const BufferView& view) {
  const Layout* layout = tensor_layout(view);
  if (layout == nullptr || is_row_major(*layout)) return range_of(view);
  return ByteSet::of(*layout, element_size(*view.dtype()), view.offset());
}

BufferView view_of(std::shared_ptr<Storage> storage, DType dtype, const Shape& shape) {
  const std::size_t size = storage->size();
  return BufferView(Internal::make<Buffer>(std::move(storage)), 0, size).typed(dtype).shaped(shape);
}

std::string describe_contents(const BufferView& view) {
  if (!view.dtype()) return concat(view.size(), " bytes");
  const Shape shape = layout_of("", view).shape;
  return concat(*view.dtype(), shape, " (", byte_size(shape, *view.dtype()), " bytes)");
}

void check_usage(const char* operation, const char* role, const BufferView& view,
                 BufferUsage accepted) {
  const Storage& storage = *Internal::storage(view);
  storage.check_lease();
  if (storage.usage().intersects(accepted)) return;
  if (storage.descriptor().usage.intersects(accepted)) {
    fail(ErrorCode::UsageViolation, operation, ": the ", role,
         " is read-only: it is frozen, an array, or const memory");
  }
  std::string needed = to_string(accepted);
  for (std::size_t bar = 0; (bar = needed.find('|')) != std::string::npos;) {
    needed.replace(bar, 1, " or ");
  }
  fail(ErrorCode::UsageViolation, operation, ": the ", role, " needs ", needed,
       " but its usage is ", storage.usage());
}

Access read_access(const char* operation, const char* role, const BufferView& view) {
  check_usage(operation, role, view, source_usage);
  return {Internal::storage(view), touched_bytes(view), false};
}

Access write_access(const char* operation, const BufferView& view) {
  check_usage(operation, "destination", view, destination_usage);
  if (const Layout* layout = tensor_layout(view); layout && overlaps_itself(*layout)) {
    fail(ErrorCode::InvalidArgument, operation, ": the destination overlaps itself: shape ",
         layout->shape, " has strides ", list(layout->strides));
  }
  return overwrite_access(view);
}

Access overwrite_access(const BufferView& view) {
  return {Internal::storage(view), touched_bytes(view), true};
}

void check_stream(const char* operation, const BufferView& dst, const BufferView& src,
                  const Timeline& timeline) {
  const Storage& to = *Internal::storage(dst);
  const Storage& from = *Internal::storage(src);
  if (to.host_visible() && from.host_visible()) return;
  if (&to.device() == &timeline.device() || &from.device() == &timeline.device()) return;
  fail(ErrorCode::DeviceMismatch, operation, ": the stream is on ", timeline.device().device(),
       " but the destination is on ", to.device().device(),
       &dst == &src ? "" : concat(" and the source on ", from.device().device()));
}

Layout layout_of(const char* operation, const BufferView& view) {
  if (!view.dtype()) {
    fail(ErrorCode::InvalidArgument, operation, ": the view of ", view.size(),
         " bytes has no dtype; give it one with typed()");
  }
  if (const Layout* layout = Internal::layout(view)) return *layout;
  return row_major({as_signed(count_elements(view, *view.dtype()).value())});
}

void check_packing(const char* operation, DType dtype, const Layout& layout) {
  if (!is_packed(dtype)) return;
  const std::size_t bits = dtype_bits(dtype);
  if (is_row_major(layout) && as_size(layout.origin) % 8 * bits % 8 == 0 &&
      layout.shape.elements() % 8 * bits % 8 == 0) {
    return;
  }
  fail(ErrorCode::Unsupported, operation, ": ", dtype,
       " is packed, so a view of it must be contiguous and start and end on a byte");
}

Move move_between(const BufferView& dst, const BufferView& src, std::size_t skipped_axes) {
  Move move{first_element(dst, *dst.dtype()), first_element(src, *src.dtype())};
  const Layout& to = *Internal::layout(dst);
  const Layout& from = *Internal::layout(src);
  for (std::size_t axis = skipped_axes; axis < to.shape.rank(); ++axis) {
    if (to.shape[axis] == 1) continue;  // The strides of such an axis are arbitrary.
    move.axes.push_back({to.shape[axis], to.strides[axis] * as_signed(element_size(move.dst.dtype)),
                         from.strides[axis] * as_signed(element_size(move.src.dtype))});
  }
  return move;
}

std::optional<Move> copy_move(const char* operation, const BufferView& dst, const BufferView& src) {
  const DType dst_dtype = dst.dtype().value_or(src.dtype().value_or(DType::U8));
  const DType src_dtype = src.dtype().value_or(dst_dtype);
  const Layout* to = tensor_layout(dst);
  const Layout* from = tensor_layout(src);
  const auto dst_count = to ? to->shape.elements() : count_elements(dst, dst_dtype);
  const auto src_count = from ? from->shape.elements() : count_elements(src, src_dtype);
  if (dst_count != src_count || (to && from && to->shape != from->shape)) {
    fail(ErrorCode::InvalidArgument, operation, ": source is ", describe_contents(src),
         " but destination is ", describe_contents(dst));
  }
  check_cast(operation, src_dtype, dst_dtype);
  if (dst_count == 0) return std::nullopt;

  if (dst_dtype == src_dtype && dst.is_contiguous() && src.is_contiguous()) {
    return Move::bytes(*Internal::storage(dst), dst.offset(), *Internal::storage(src), src.offset(),
                       dst.size());
  }
  if (to && from) return move_between(dst, src);
  const Layout* shaped = to ? to : from;
  const Shape shape = shaped ? shaped->shape : Shape{*dst_count};
  return move_between(to ? dst : dst.typed(dst_dtype).shaped(shape),
                      from ? src : src.typed(src_dtype).shaped(shape));
}

std::optional<Move> fill_move(const char* operation, const BufferView& dst, const Scalar& value) {
  const bool zero =
      std::ranges::all_of(value.bytes(), [](std::byte b) { return b == std::byte{}; });
  const DType dtype = zero && dst.is_contiguous() ? DType::U8 : dst.dtype().value_or(value.dtype());
  if (!zero) check_cast(operation, value.dtype(), dtype);
  if (!dst.dtype() && !holds_whole_elements(dst.size(), dtype)) {
    fail(ErrorCode::InvalidArgument, operation, ": the untyped destination has ", dst.size(),
         " bytes, which is no whole number of the value's ", dtype, " elements");
  }
  if (dst.size() == 0) return std::nullopt;

  const std::size_t size = element_size(dtype);
  Move move{{Internal::storage(dst).get(), dst.offset(), dtype}};
  if (dst.is_contiguous()) {
    move.axes.push_back({as_signed(dst.size() / size), as_signed(size), 0});
  } else {
    move = move_between(dst, dst);
    for (backend::Axis& axis : move.axes) axis.src_stride = 0;
  }
  move.src = {nullptr, 0, dtype};
  constexpr std::array<std::byte, 16> zeros{};
  move.value = zero ? Scalar(dtype, std::span(zeros).first(size)) : value.astype(dtype);
  return move;
}

}  // namespace ferry::detail
