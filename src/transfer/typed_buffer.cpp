#include <ferry/typed_buffer.hpp>

#include "base/checked.hpp"
#include "base/dtype.hpp"
#include "runtime/internal.hpp"
#include "runtime/open_device.hpp"
#include "runtime/registry.hpp"
#include "runtime/storage.hpp"
#include "runtime/timeline.hpp"
#include "transfer/copy.hpp"
#include "transfer/operand.hpp"
#include "transfer/staging.hpp"

namespace ferry {
namespace detail {
namespace {

std::size_t checked_bytes(std::size_t length, DType dtype, ElementType type) {
  check_element_type("TypedBuffer", type, dtype);
  return checked_mul("TypedBuffer", length, type.size);
}

BufferView as_vector(const Buffer& buffer, std::size_t length, DType dtype, ElementType type) {
  const std::size_t size = checked_bytes(length, dtype, type);
  if (size > buffer.size()) {
    fail(ErrorCode::OutOfRange, "TypedBuffer::from_allocation: ", length, " elements of ", dtype,
         " need ", size, " bytes but the buffer has ", buffer.size());
  }
  return BufferView(buffer, 0, size).typed(dtype).shaped({as_signed(length)});
}

void check_length(const char* operation, const BufferView& view, const char* other,
                  std::size_t other_bytes) {
  if (other_bytes == view.size()) return;
  const std::size_t size = element_size(*view.dtype());
  fail(ErrorCode::InvalidArgument, operation, ": the buffer has ", view.size() / size,
       " elements but the ", other, " has ", other_bytes / size);
}

BufferView host_view(const char* operation, const BufferView& view, auto values) {
  check_length(operation, view, "span", values.size());
  return BufferView::wrap(values.data(), values.size());
}

}  // namespace

ElementBuffer::ElementBuffer(const Device& device, std::size_t length, DType dtype,
                             ElementType type)
    : ElementBuffer(Buffer(device, {checked_bytes(length, dtype, type), Storage::any_usage}),
                    length, dtype, type) {}

ElementBuffer::ElementBuffer(const Buffer& buffer, std::size_t length, DType dtype,
                             ElementType type)
    : view_(as_vector(buffer, length, dtype, type)) {}

void ElementBuffer::copy_from_host(std::span<const std::byte> values) const {
  copy_now("copy_from_host", view_, host_view("copy_from_host", view_, values));
}

Event ElementBuffer::copy_from_host(std::span<const std::byte> values, const Stream& stream) const {
  constexpr const char* operation = "copy_from_host_async";
  const BufferView given = host_view(operation, view_, values);
  Timeline& timeline = Internal::timeline(stream);
  check_stream(operation, view_, given, timeline);
  const BufferView taken = Internal::make<Buffer>(
      allocate_for_upload(Internal::storage(view_)->device(), values.size()));
  auto upload = make_copy(operation, view_, taken, timeline);
  copy_now(operation, taken, given);
  return timeline.submit(std::move(upload));
}

void ElementBuffer::copy_to_host(std::span<std::byte> values) const {
  copy_now("copy_to_host", host_view("copy_to_host", view_, values), view_);
}

PendingHostCopy ElementBuffer::copy_to_host(std::span<std::byte> values,
                                            const Stream& stream) const {
  constexpr const char* operation = "copy_to_host_async";
  return Internal::make<PendingHostCopy>(Internal::operation(
      submit_copy(operation, host_view(operation, view_, values), view_, stream)));
}

void ElementBuffer::copy_from(const ElementBuffer& other) const {
  check_length("copy_from_buffer", view_, "source", other.view_.size());
  copy_now("copy_from_buffer", view_, other.view_);
}

Event ElementBuffer::copy_from(const ElementBuffer& other, const Stream& stream) const {
  check_length("copy_from_buffer_async", view_, "source", other.view_.size());
  return submit_copy("copy_from_buffer_async", view_, other.view_, stream);
}

void ElementBuffer::fill(const Scalar& value) const { fill_now("fill", view_, value); }

std::string ElementBuffer::describe() const {
  return detail::describe("TypedBuffer", [this] {
    return concat(describe_contents(view_), " on ", view_.buffer().device());
  });
}

}  // namespace detail

PendingHostCopy& PendingHostCopy::operator=(PendingHostCopy&& other) noexcept {
  PendingHostCopy taken(std::move(other));
  std::swap(copy_, taken.copy_);
  return *this;
}

PendingHostCopy::~PendingHostCopy() {
  if (copy_) detail::attempt([this] { copy_->withdraw_unless([this] { copy_->wait(); }); });
}

Event PendingHostCopy::completion() const {
  detail::alive(copy_, "PendingHostCopy");
  return detail::Internal::make<Event>(copy_);
}

std::string to_string(const PendingHostCopy& copy) {
  return detail::describe("PendingHostCopy", [&] { return copy.completion().status(); });
}

}  // namespace ferry
