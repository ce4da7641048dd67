#include <ferry/buffer_view.hpp>

#include "base/checked.hpp"
#include "base/dtype.hpp"
#include "base/layout.hpp"
#include "runtime/host_access.hpp"
#include "runtime/internal.hpp"
#include "runtime/open_device.hpp"
#include "runtime/registry.hpp"
#include "runtime/storage.hpp"
#include "transfer/copy.hpp"
#include "transfer/operand.hpp"

namespace ferry {

using namespace detail;

namespace {

/// Checks that the host may access a view, waits for conflicting work, and returns the view's
/// bytes.
std::span<std::byte> host_bytes(const char* operation, const BufferView& view, bool writes) {
  const Storage& storage = *Internal::storage(view);
  const BufferUsage flag = writes ? BufferUsage::MapWrite : BufferUsage::MapRead;
  const bool declared = declared_by_current_task(storage, touched_bytes(view), writes);
  // A task keeps a write that it declared, even if the memory has been frozen since.
  if (!declared || !storage.descriptor().usage.contains(flag)) {
    check_usage(operation, "buffer", view, flag);
  }
  if (!storage.host_visible()) {
    fail(ErrorCode::UsageViolation, operation, ": the host cannot see ", storage.location(),
         " memory on ", storage.device().device(), "; copy it to host memory first");
  }
  storage.device().check_not_inherited();
  if (declared) {
    Operation::current()->await_queue();
  } else {
    // The span includes the gaps of a strided view, so work in the gaps is awaited too.
    await_host_access(storage, range_of(view), writes);
  }
  storage.expose();
  return {storage.host() + view.offset(), view.size()};
}

void require_contiguous(const char* operation, const BufferView& view) {
  if (view.is_contiguous()) return;
  fail(ErrorCode::InvalidArgument, operation, ": the view is not contiguous: shape ", *view.shape(),
       " has strides ", list(view.strides()));
}

}  // namespace

BufferView::BufferView(Buffer buffer) : buffer_(std::move(buffer)), offset_(0) {
  const BufferDescriptor& descriptor = Internal::storage(buffer_)->descriptor();
  size_ = descriptor.size;
  dtype_ = descriptor.dtype;
  if (descriptor.shape) layout_ = row_major(*descriptor.shape);
}

BufferView::BufferView(Buffer buffer, std::size_t offset, std::size_t size)
    : buffer_(std::move(buffer)), offset_(offset), size_(size) {
  check_within("BufferView", offset, size, buffer_.size());
}

BufferView::BufferView(const BufferView& whole, std::size_t offset, std::size_t size)
    : buffer_(whole.buffer()), offset_(whole.offset_ + offset), size_(size) {
  check_within("BufferView", offset, size, whole.size_);
}

BufferView BufferView::wrap(void* pointer, std::size_t size, std::shared_ptr<const void> owner) {
  if (pointer == nullptr && size > 0) {
    fail(ErrorCode::InvalidArgument, "BufferView::wrap: ", size, " bytes at a null pointer");
  }
  OpenDevice& host = host_device();
  return Internal::make<Buffer>(Storage::adopt(
      host, {size, Storage::any_usage}, host.backend().adopt(BufferHandle::cpu(pointer, size)),
      std::move(owner), std::nullopt));
}

BufferView BufferView::wrap(const void* pointer, std::size_t size,
                            std::shared_ptr<const void> owner) {
  BufferView view = wrap(const_cast<void*>(pointer), size, std::move(owner));
  Internal::storage(view)->freeze();
  return view;
}

std::optional<Shape> BufferView::shape() const {
  check_alive();
  return layout_ ? std::optional(layout_->shape) : std::nullopt;
}

std::vector<std::int64_t> BufferView::strides() const {
  check_alive();
  if (!layout_) return {};
  return {layout_->strides.begin(), layout_->strides.end()};
}

bool BufferView::is_contiguous() const {
  check_alive();
  return !layout_ || is_row_major(*layout_);
}

void* BufferView::device_ptr() const {
  const Storage& storage = *Internal::storage(*this);
  if (storage.size() == 0) return nullptr;
  if (!storage.address()) {
    fail(ErrorCode::Unsupported, "device_ptr: this memory has no address on ",
         storage.device().device(), "; use Buffer::handle()");
  }
  storage.expose();
  const std::size_t origin =
      layout_ && dtype_ ? as_size(layout_->origin) * element_size(*dtype_) : 0;
  return storage.address() + offset_ + origin;
}

std::span<const std::byte> BufferView::as_bytes() const {
  return host_bytes("as_bytes", *this, false);
}

std::span<std::byte> BufferView::as_writable_bytes() const {
  return host_bytes("as_writable_bytes", *this, true);
}

std::size_t BufferView::count_elements(const char* operation, ElementType type) const {
  const std::size_t count = layout_of(operation, *this).shape.elements();
  check_element_type(operation, type, *dtype_);
  return count;
}

void BufferView::check_span(const char* operation, ElementType type, std::size_t alignment) const {
  if (count_elements(operation, type) == 0) return;
  if (!is_contiguous()) {
    fail(ErrorCode::InvalidArgument, operation, ": shape ", *shape(), " has strides ",
         list(strides()), ", so the view is not contiguous; use to_vector()");
  }
  const Storage& storage = *Internal::storage(*this);
  if (storage.host_visible() &&
      reinterpret_cast<std::uintptr_t>(storage.host() + offset_) % alignment != 0) {
    fail(ErrorCode::InvalidArgument, operation, ": the elements are not aligned to ", alignment,
         " bytes; use to_vector()");
  }
}

void BufferView::read(std::span<std::byte> bytes) const {
  copy_now("to_vector", wrap(bytes.data(), bytes.size()), *this);
}

BufferView BufferView::typed(DType dtype) const {
  BufferView view = *this;
  view.dtype_ = dtype;
  if (this->dtype() && dtype_bits(*dtype_) == dtype_bits(dtype)) return view;

  require_contiguous("typed", *this);
  view.layout_.reset();
  if (layout_ && !dtype_) return view.shaped(layout_->shape);
  if (!holds_whole_elements(size_, dtype)) {
    fail(ErrorCode::InvalidArgument, "typed: ", size_, " bytes are no whole number of ", dtype,
         " elements");
  }
  return view;
}

BufferView BufferView::shaped(const Shape& shape) const {
  require_contiguous("shaped", *this);
  const std::size_t needed = byte_size(shape, dtype_.value_or(DType::U8));
  if (needed > size_) {
    fail(ErrorCode::OutOfRange, "shaped: ", dtype_ ? to_string(*dtype_) : "", shape, " needs ",
         needed, " bytes but the view has ", size_);
  }
  BufferView view = *this;
  view.layout_ = row_major(shape);
  if (dtype_) view.size_ = needed;
  return view;
}

BufferView BufferView::strided(List<std::int64_t> strides) const {
  return strided(layout_of("strided", *this).shape, strides);
}

BufferView BufferView::strided(const Shape& shape, List<std::int64_t> strides) const {
  const std::int64_t origin = layout_of("strided", *this).origin;
  if (strides.size() != shape.rank()) {
    fail(ErrorCode::InvalidArgument, "strided: shape ", shape, " needs ", shape.rank(),
         " strides, not ", list(strides));
  }
  static_cast<void>(byte_size(shape, *dtype_));  // Even a broadcast's size must not overflow.
  return with_layout("strided", {shape, Strides(strides), origin});
}

BufferView BufferView::permuted(List<std::int64_t> axes) const {
  return with_layout("permuted", permute("permuted", layout_of("permuted", *this), axes));
}

BufferView BufferView::sliced(std::int64_t axis, std::optional<std::int64_t> start,
                              std::optional<std::int64_t> stop, std::int64_t step) const {
  return with_layout("sliced",
                     slice("sliced", layout_of("sliced", *this), axis, start, stop, step));
}

void BufferView::refuse_moved_from() { fail_moved_from("BufferView"); }

BufferView BufferView::with_layout(const char* operation, Layout layout) const {
  check_packing(operation, *dtype_, layout);
  const Bounds reach = bounds(operation, layout);
  const auto position = [&](std::int64_t element) {
    const std::int64_t bits = checked_mul(operation, element, as_signed(dtype_bits(*dtype_)));
    return checked_add(operation, as_signed(offset_), bits / 8);
  };
  const std::int64_t begin = position(reach.begin);
  const std::int64_t end = position(reach.end);
  if (begin < 0 || as_size(end) > buffer_.size()) {
    fail(ErrorCode::OutOfRange, operation, ": ", *dtype_, layout.shape, " with strides ",
         list(layout.strides), " reaches from byte ", begin, " to ", end, " of a buffer of ",
         buffer_.size());
  }
  BufferView view = *this;
  view.offset_ = as_size(begin);
  view.size_ = as_size(end - begin);
  layout.origin -= reach.begin;
  view.layout_ = std::move(layout);
  return view;
}

BufferView empty(const Shape& shape, DType dtype, const Device& device) {
  const BufferDescriptor bytes(byte_size(shape, dtype), Storage::any_usage);
  return Buffer(device, bytes.with_dtype(dtype).with_shape(shape));
}

std::string to_string(const BufferView& view) {
  return describe("BufferView", [&] {
    return concat(describe_contents(view), " at ", view.offset(), " of buffer #",
                  view.buffer().id(), " on ", view.buffer().device(),
                  view.is_contiguous() ? "" : ", strides " + list(view.strides()));
  });
}

}  // namespace ferry
