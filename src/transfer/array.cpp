#include <algorithm>

#include <ferry/array.hpp>

#include "base/dtype.hpp"
#include "base/function_ref.hpp"
#include "base/layout.hpp"
#include "runtime/internal.hpp"
#include "runtime/interval.hpp"
#include "runtime/open_device.hpp"
#include "runtime/registry.hpp"
#include "runtime/storage.hpp"
#include "runtime/timeline.hpp"
#include "transfer/array_node.hpp"
#include "transfer/copy.hpp"
#include "transfer/operand.hpp"

namespace ferry {

using namespace detail;

namespace {

OpenDevice& device_of(const Stream& stream) { return Internal::timeline(stream).device(); }
OpenDevice& device_of(const Array& array) { return Internal::node(array)->device(); }

/// If `array` is a rearrangement that has not been submitted, a copy of it to `dtype` on `device`
/// can read its input instead, which saves one copy. Returns that input and the layout to read it
/// with, or nothing if the result could differ or the array's device would be bypassed.
std::optional<std::pair<Array, Layout>> shortcut(const Array& array, DType dtype,
                                                 const OpenDevice& device) {
  auto earlier = Internal::node(array)->pending_rearrangement();
  if (!earlier) return std::nullopt;
  const Array& base = earlier->first;
  const bool skips_device = &device_of(array) != &device && &device_of(array) != &device_of(base);
  if (skips_device || !casts_collapse(base.dtype(), array.dtype(), dtype)) return std::nullopt;
  return earlier;
}

/// Returns a lazy array of the same elements, as `dtype` on `device`.
Array convert(const Array& array, DType dtype, OpenDevice& device, const Stream& stream) {
  auto [base, layout] =
      shortcut(array, dtype, device).value_or(std::pair(array, row_major(array.shape())));
  return ArrayNode::lazy(layout.shape, dtype, device, {stream, {base}, layout})
      .reshape(array.shape());
}

Array rearrange(const char* operation, const Array& array, const Stream& stream,
                FunctionRef<Layout(const Layout&)> change) {
  Array base = array;
  Layout layout = row_major(array.shape());
  if (auto earlier = shortcut(array, array.dtype(), device_of(stream))) {
    if (auto reshaped = reshape(earlier->second, array.shape())) {
      base = std::move(earlier->first);
      layout = std::move(*reshaped);
    }
  }
  layout = change(layout);
  check_packing(operation, array.dtype(), layout);
  return ArrayNode::lazy(layout.shape, array.dtype(), device_of(stream), {stream, {base}, layout});
}

/// Returns the nodes of the arrays that are not known to have completed successfully.
std::vector<std::shared_ptr<ArrayNode>> unfinished(List<Array> arrays) {
  std::vector<std::shared_ptr<ArrayNode>> nodes;
  for (const Array& array : arrays) {
    const std::shared_ptr<ArrayNode>& node = Internal::node(array);
    if (!node->is_submitted() || !node->writer()->is_complete() || node->writer()->failure()) {
      nodes.push_back(node);
    }
  }
  return nodes;
}

std::vector<std::shared_ptr<Operation>> submit(
    const std::vector<std::shared_ptr<ArrayNode>>& nodes) {
  std::vector<std::shared_ptr<Operation>> writers;
  for (const auto& node : nodes) {
    ArrayNode::submit(node);
    writers.push_back(node->writer());
  }
  return writers;
}

/// `use_count` alone orders nothing. Making and dropping a copy also orders this thread after the
/// threads that have dropped their references.
template <class T>
bool is_only_owner(const std::shared_ptr<T>& owner) {
  return std::shared_ptr<T>(owner).use_count() == 2;
}

}  // namespace

Array Array::from_host(std::span<const std::byte> bytes, const Shape& shape, DType dtype,
                       const Stream& stream) {
  OpenDevice& device = device_of(stream);
  if (bytes.size() != byte_size(shape, dtype)) {
    fail(ErrorCode::InvalidArgument, "Array::from_host: ", tensor_type(dtype, shape), " takes ",
         byte_size(shape, dtype), " bytes in ", shape.elements(), " elements but ", bytes.size(),
         " bytes in ", bytes.size() * 8 / dtype_bits(dtype), " were given");
  }
  auto storage = Storage::allocate(host_device(), bytes.size());
  copy_now("Array::from_host", Internal::make<Buffer>(storage),
           BufferView::wrap(bytes.data(), bytes.size()));
  const Array taken =
      ArrayNode::submitted(shape, dtype, std::move(storage), Operation::completed(&host_device()));
  return &device == &host_device() ? taken : taken.to(stream);
}

Array Array::zeros(const Shape& shape, DType dtype, const Stream& stream) {
  return ArrayNode::lazy(shape, dtype, device_of(stream), {stream, {}, Scalar(0)});
}

Array Array::full(const Shape& shape, const Scalar& value, const Stream& stream) {
  return ArrayNode::lazy(shape, value.dtype(), device_of(stream), {stream, {}, value});
}

Array Array::defer(const Shape& shape, DType dtype, std::vector<Array> inputs, Producer producer,
                   const Stream& stream) {
  if (!producer) fail(ErrorCode::InvalidArgument, "Array::defer: the function is empty");
  OpenDevice& host = host_device();
  for (Array& input : inputs) {
    if (&device_of(input) != &host) input = convert(input, input.dtype(), host, stream);
  }
  const Array produced =
      ArrayNode::lazy(shape, dtype, host,
                      {stream, std::move(inputs), std::make_shared<Producer>(std::move(producer))});
  return &device_of(stream) == &host ? produced : produced.to(stream);
}

Array Array::defer(const Shape& shape, DType dtype, std::vector<Array> inputs,
                   KernelProducer producer, const Stream& stream) {
  if (!producer) fail(ErrorCode::InvalidArgument, "Array::defer: the function is empty");
  for (const Array& input : inputs) {
    if (input.device() == stream.device()) continue;
    fail(ErrorCode::DeviceMismatch, "Array::defer: an input is on ", input.device(),
         " but the stream is on ", stream.device());
  }
  return ArrayNode::lazy(
      shape, dtype, device_of(stream),
      {stream, std::move(inputs), std::make_shared<KernelProducer>(std::move(producer))});
}

Array Array::astype(DType dtype, const Stream& stream) const {
  check_cast("astype", this->dtype(), dtype);
  return convert(*this, dtype, device_of(stream), stream);
}

Array Array::transpose(List<std::int64_t> axes, const Stream& stream) const {
  return rearrange("transpose", *this, stream,
                   [&](const Layout& layout) { return permute("transpose", layout, axes); });
}

Array Array::slice(std::int64_t axis, std::int64_t start, std::int64_t stop,
                   const Stream& stream) const {
  return rearrange("slice", *this, stream, [&](const Layout& layout) {
    return detail::slice("slice", layout, axis, start, stop, 1);
  });
}

Array Array::reshape(const Shape& shape) const {
  if (shape.elements() != this->shape().elements()) {
    fail(ErrorCode::InvalidArgument, "reshape: ", shape_, " has ", shape_.elements(),
         " elements but ", shape, " has ", shape.elements());
  }
  return {node_, shape};
}

Array Array::to(const Stream& stream) const { return astype(dtype(), stream); }

const Shape& Array::shape() const {
  alive(node_, "Array");
  return shape_;
}

DType Array::dtype() const { return Internal::node(*this)->dtype(); }

Device Array::device() const { return device_of(*this).device(); }

void Array::eval() const {
  ArrayNode::submit(Internal::node(*this));
  Internal::make<Event>(node_->writer()).synchronize();
}

BufferView Array::view() const {
  ArrayNode::submit(Internal::node(*this));
  return view_of(node_->storage(), dtype(), shape_);
}

void Array::read(std::span<std::byte> bytes) const {
  eval();
  copy_now("Array::to_vector", BufferView::wrap(bytes.data(), bytes.size()), view());
}

Buffer Array::into_buffer() && {
  eval();
  std::shared_ptr<Storage> storage;
  if (is_only_owner(node_) && is_only_owner(node_->storage())) {
    storage = node_->storage();
  } else {
    storage = Storage::allocate(device_of(*this), nbytes());
    copy_now("Array::into_buffer", Internal::make<Buffer>(storage), view());
  }
  storage->thaw(dtype(), shape_);
  node_.reset();
  return Internal::make<Buffer>(std::move(storage));
}

Event async_eval_with_event(List<Array> arrays) {
  const std::vector<std::shared_ptr<Operation>> writers = submit(unfinished(arrays));
  if (writers.empty()) return {};
  if (writers.size() == 1) return Internal::make<Event>(writers.front());

  OpenDevice* device = writers.front()->device();
  const auto on_device = [device](const auto& writer) { return writer->device() == device; };
  return Internal::make<Event>(
      Operation::join(std::ranges::all_of(writers, on_device) ? device : nullptr, writers));
}

TimedEvaluation async_eval_timed(List<Array> arrays, const Stream& stream) {
  Timeline& timeline = Internal::timeline(stream);
  const std::vector<std::shared_ptr<ArrayNode>> nodes = unfinished(arrays);
  if (nodes.empty()) return empty_interval();
  return time_work(timeline, [&] { timeline.wait_for(submit(nodes)); });
}

std::string to_string(const Array& array) {
  return describe("Array", [&] {
    const ArrayNode& node = *Internal::node(array);
    const std::string state =
        node.is_submitted() ? to_string(Internal::make<Event>(node.writer()).status()) : "lazy";
    return concat(array.dtype(), array.shape(), " on ", array.device(), ", ", state);
  });
}

}  // namespace ferry
