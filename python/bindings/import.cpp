#include "import.hpp"

#include <string>

#include "element_types.hpp"
#include "foreign.hpp"
#include "pytorch.hpp"
#include "viewable.hpp"

namespace ferry::python {
namespace {

/// How far a tensor reaches on each side of the start of its first element, in bytes.
struct Reach {
  std::int64_t before = 0;
  std::int64_t after = 0;
};

/// Returns the tensor's strides, or null if it is to be taken as row-major. Throws if its elements
/// are narrower than a byte and are not contiguous.
const std::int64_t* strides_of(const DLTensor& tensor, const Shape& shape, DType dtype) {
  if (tensor.strides == nullptr || shape.elements() == 0) return nullptr;
  if (dtype_bits(dtype) >= 8) return tensor.strides;
  std::int64_t dense = 1;
  for (std::size_t axis = shape.rank(); axis-- > 0; dense *= shape[axis]) {
    if (shape[axis] == 1 || tensor.strides[axis] == dense) continue;
    throw Error(ErrorCode::Unsupported, "the elements of " + to_string(dtype) + to_string(shape) +
                                            " share bytes, so it must be contiguous");
  }
  return nullptr;
}

Reach reach_of(const std::int64_t* strides, const Shape& shape, DType dtype) {
  if (strides == nullptr) return {.after = static_cast<std::int64_t>(byte_size(shape, dtype))};
  const auto width = static_cast<std::int64_t>(dtype_bits(dtype) / 8);
  Reach reach{.after = width};
  for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
    const bool backwards = strides[axis] < 0;
    std::int64_t& side = backwards ? reach.before : reach.after;
    std::int64_t bytes = 0;
    if (__builtin_mul_overflow(shape[axis] - 1, strides[axis], &bytes) ||
        __builtin_mul_overflow(bytes, backwards ? -width : width, &bytes) ||
        __builtin_add_overflow(side, bytes, &side)) {
      throw Error(ErrorCode::OutOfRange, "the strides of a tensor of shape " + to_string(shape) +
                                             " reach beyond any memory");
    }
  }
  return reach;
}

Buffer buffer_of(const std::shared_ptr<const ForeignTensor>& foreign, std::byte* start,
                 std::size_t size) {
  const Device device = device_of(foreign->tensor().device);
  if (device == Device::cpu()) {
    if (!foreign->is_read_only()) return BufferView::wrap(start, size, foreign).buffer();
    return BufferView::wrap(static_cast<const void*>(start), size, foreign).buffer();
  }
  BufferUsage usage = BufferUsage::Read | BufferUsage::CopySrc | BufferUsage::MapRead;
  if (!foreign->is_read_only()) {
    usage |= BufferUsage::StorageReadWrite | BufferUsage::CopyDst | BufferUsage::MapWrite;
  }
  return without_gil([&] {
    return Buffer::adopt(device, {size, usage}, BufferHandle::cuda(start, size), foreign);
  });
}

DType dtype_in(const DLTensor& tensor) {
  if (const std::optional<DType> dtype = from_dlpack(tensor.dtype)) return *dtype;
  const auto [code, bits, lanes] = tensor.dtype;
  throw Error(ErrorCode::Unsupported, "no dtype matches DLPack's type code " +
                                          std::to_string(code) + " with " + std::to_string(bits) +
                                          " bits and " + std::to_string(lanes) + " lanes");
}

/// Views a tensor of bytes as `F4`, with two elements for each byte.
BufferView unpack_pairs(const BufferView& bytes, const Shape& shape) {
  std::vector<std::int64_t> extents(shape.begin(), shape.end());
  if (extents.empty()) extents.push_back(1);
  extents.back() *= 2;
  return bytes.typed(DType::F4).shaped(extents);
}

BufferView view_of(const std::shared_ptr<const ForeignTensor>& foreign) {
  const DLTensor& tensor = foreign->tensor();
  if (tensor.ndim < 0 || (tensor.ndim > 0 && tensor.shape == nullptr)) {
    throw Error(ErrorCode::InvalidArgument, "the DLPack tensor has no valid shape");
  }
  const Shape shape(extents_of(tensor));
  const DType declared = dtype_in(tensor);
  const bool in_pairs = tensor.dtype.lanes == 2;
  const DType dtype = in_pairs ? DType::U8 : declared;
  const std::int64_t* const strides = strides_of(tensor, shape, dtype);
  const auto [before, after] = reach_of(strides, shape, dtype);
  if (tensor.data == nullptr && after > 0) {
    throw Error(ErrorCode::InvalidArgument,
                "the tensor " + to_string(dtype) + to_string(shape) + " has no memory of its own");
  }

  const auto origin = static_cast<std::size_t>(before);
  const auto rest = static_cast<std::size_t>(after);
  const Buffer buffer = buffer_of(foreign, first_element(tensor) - origin, origin + rest);
  const BufferView elements = BufferView(buffer, origin, rest).typed(dtype);
  const BufferView view =
      strides ? elements.strided(shape, std::span(strides, shape.rank())) : elements.shaped(shape);
  return in_pairs ? unpack_pairs(view, shape) : view;
}

}  // namespace

BufferView import_view(const TensorLike& tensor, const Stream* stream) {
  if (const Viewable* own = as_viewable(tensor.object)) return own->view();
  const auto foreign = share<ForeignTensor>();
  foreign->take(tensor.object, stream);
  const BufferView view = view_of(foreign);
  return foreign->is_untyped(tensor.object) ? view.buffer() : view;
}

BufferView import_destination(const TensorLike& tensor, const Stream* stream) {
  BufferView view = import_view(tensor, stream);
  pytorch::count_write(tensor.object);
  return view;
}

std::vector<BufferView> import_views(const std::vector<TensorLike>& tensors, const Stream* stream) {
  std::vector<BufferView> views;
  views.reserve(tensors.size());
  for (const TensorLike& tensor : tensors) views.push_back(import_view(tensor, stream));
  return views;
}

}  // namespace ferry::python
