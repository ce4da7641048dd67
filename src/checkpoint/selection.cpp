#include "checkpoint/selection.hpp"

#include <algorithm>
#include <numeric>

#include "base/checked.hpp"
#include "base/dtype.hpp"
#include "base/layout.hpp"
#include "formats/safetensors_dtypes.hpp"
#include "transfer/file_move.hpp"
#include "transfer/operand.hpp"

namespace ferry::detail {
namespace {

Shape with_last_extent(const Shape& shape, std::int64_t extent) {
  Strides extents(shape.extents());
  extents.back() = extent;
  return extents;
}

/// The shape of a tensor's bytes, if its rows are whole bytes.
Shape shape_in_bytes(const TensorInfo& tensor) {
  const Shape& shape = tensor.shape;
  const std::size_t row = as_size(shape[shape.rank() - 1]);
  const std::size_t rows = row == 0 ? 0 : shape.elements() / row;
  return with_last_extent(shape, rows == 0 ? 0 : as_signed(tensor.nbytes / rows));
}

/// A shard as the range that it is of an axis of that extent. Any other slice is left as it is.
Slice as_range(const Slice& slice, std::int64_t extent) {
  if (slice.ranks == 0) return slice;
  if (slice != Slice::shard(slice.axis, slice.rank, slice.ranks)) {
    fail(ErrorCode::InvalidArgument, "it has both a rank and a range");
  }
  const std::int64_t each = extent / slice.ranks + (extent % slice.ranks == 0 ? 0 : 1);
  const auto start_of = [&](std::int64_t rank) {
    return each == 0 || rank > extent / each ? extent : rank * each;
  };
  return {slice.axis, start_of(slice.rank), start_of(slice.rank + 1)};
}

BufferView sliced(const BufferView& view, const Slice& slice) {
  if (!slice.index) return view.sliced(slice.axis, slice.start, slice.stop, slice.step);
  if (slice.start || slice.stop || slice.step != 1) {
    fail(ErrorCode::InvalidArgument, "it has both an index and a range");
  }
  const Shape shape = *view.shape();
  const std::size_t axis = resolve_axis("slice", shape, slice.axis);
  const std::int64_t index = *slice.index < 0 ? *slice.index + shape[axis] : *slice.index;
  if (index < 0 || index >= shape[axis]) {
    fail(ErrorCode::OutOfRange, "the index is outside an axis of ", shape[axis]);
  }
  const BufferView one = view.sliced(slice.axis, index, index + 1);
  std::vector<std::int64_t> extents(shape.begin(), shape.end());
  std::vector<std::int64_t> strides = one.strides();
  extents.erase(extents.begin() + as_signed(axis));
  strides.erase(strides.begin() + as_signed(axis));
  return one.strided(extents, strides);
}

}  // namespace

Selection::Selection(const Catalog& catalog, const TensorInfo& tensor, const TensorRegion& region,
                     std::optional<DType> dtype)
    : tensor_(&tensor),
      file_(catalog.files[tensor.file].get()),
      stored_(stored_view(tensor.dtype,
                          tensor.block_elements > 1 ? shape_in_bytes(tensor) : tensor.shape)),
      logical_shape_(tensor.shape),
      shape_(*stored_.shape()),
      dtype_(kind_of(tensor.dtype) == DTypeKind::Float ? dtype.value_or(tensor.dtype)
                                                       : tensor.dtype) {
  if (region.empty()) return;
  try {
    apply(region);
  } catch (const Error& error) {
    std::string slices;
    for (const Slice& slice : region) slices += concat(slices.empty() ? "" : " and ", slice);
    fail_again(error, "load: ", slices, " of tensor ", quote(tensor.name), ", ", tensor.dtype_name,
               tensor.shape, ": ", error.what());
  }
}

void Selection::apply(TensorRegion region) {
  // From the last axis to the first, so that dropping one renumbers none of the rest.
  for (Slice& slice : region) {
    slice.axis = as_signed(resolve_axis("slice", tensor_->shape, slice.axis));
    slice = as_range(slice, tensor_->shape[as_size(slice.axis)]);
  }
  std::ranges::sort(region, std::greater(), &Slice::axis);
  if (const auto twice = std::ranges::adjacent_find(region, {}, &Slice::axis);
      twice != region.end()) {
    fail(ErrorCode::InvalidArgument, "axis ", twice->axis, " is sliced twice");
  }
  if (tensor_->block_elements > 1) {
    return apply_to_blocks(region, as_signed(tensor_->block_elements));
  }
  if (is_packed(dtype_)) {
    return apply_to_blocks(region, 8 / std::gcd(as_signed(dtype_bits(dtype_)), 8));
  }
  for (const Slice& slice : region) stored_ = sliced(stored_, slice);
  logical_shape_ = shape_ = *stored_.shape();
}

/// Elements that share bytes are sliced as those bytes.
void Selection::apply_to_blocks(const TensorRegion& region, std::int64_t block_elements) {
  const Shape& whole = tensor_->shape;
  const std::int64_t last_axis = as_signed(whole.rank()) - 1;
  const std::int64_t row = whole[whole.rank() - 1];
  const auto refuse = [block_elements] {
    fail(ErrorCode::Unsupported, "it would cut a block of ", block_elements, " elements");
  };
  const Shape bytes = shape_in_bytes(*tensor_);
  const std::int64_t blocks = row / block_elements;
  const std::int64_t block_bytes = blocks == 0 ? 0 : bytes[whole.rank() - 1] / blocks;

  BufferView elements = stored_view(DType::U8, whole);
  stored_ = stored_view(DType::U8, bytes);
  for (Slice slice : region) {
    elements = sliced(elements, slice);
    if (row % block_elements != 0) refuse();
    if (slice.axis == last_axis) {
      const auto first = as_signed(elements.offset());
      const std::int64_t length = slice.index ? 1 : (*elements.shape())[whole.rank() - 1];
      if (slice.step != 1 || first % block_elements != 0 || length % block_elements != 0) refuse();
      slice = {slice.axis, first / block_elements * block_bytes,
               (first + length) / block_elements * block_bytes};
    }
    stored_ = sliced(stored_, slice);
  }
  logical_shape_ = *elements.shape();
  shape_ = is_packed(dtype_) ? logical_shape_ : *stored_.shape();
}

Range Selection::usable_in_place() const {
  const bool is_whole = stored_.is_contiguous() && stored_.size() == tensor_->nbytes;
  const std::size_t alignment = std::max<std::size_t>(dtype_bits(dtype_) / 8, 1);
  if (!is_whole || dtype_ != tensor_->dtype || tensor_->offset % alignment != 0) return {};
  return {tensor_->offset, tensor_->offset + tensor_->nbytes};
}

TensorInfo Selection::info() const {
  TensorInfo info = *tensor_;
  if (dtype_ != info.dtype) info.dtype_name = safetensors_name(dtype_);
  info.dtype = dtype_;
  info.shape = logical_shape_;
  info.nbytes = nbytes();
  return info;
}

FileRead Selection::into(const char* operation, const BufferView& dst) const {
  const auto read = [&](const BufferView& view) {
    return FileRead{file_, tensor_->name,
                    FileMove::from_file(operation, view, stored_, tensor_->offset)};
  };
  try {
    const BufferView typed = dst.dtype() || dtype_ == tensor_->dtype ? dst : dst.typed(dtype_);
    if (tensor_->block_elements > 1 && typed.dtype().value_or(DType::U8) != DType::U8) {
      fail(ErrorCode::Unsupported, operation, ": cannot cast ", tensor_->dtype_name, " to ",
           *typed.dtype(), "; quantised types load as their bytes");
    }
    if (stored_.dtype() == tensor_->dtype) return read(typed);
    // A packed slice. It is checked as elements, and moved as bytes.
    copy_move(operation, typed, stored_view(dtype_, shape_));
    return read(BufferView(typed, 0, typed.size()));
  } catch (const Error& error) {
    fail_again(error, error.what(), ", for tensor ", quote(tensor_->name));
  }
}

void check_options(const Catalog& catalog, const LoadOptions& options) {
  if (options.dtype && kind_of(*options.dtype) != DTypeKind::Float) {
    fail(ErrorCode::InvalidArgument, "load: the dtype is for floating tensors, so it must be a ",
         "floating one such as bf16, not ", *options.dtype);
  }
  for (const auto& [name, slice] : options.slices) static_cast<void>(catalog.tensor(name));
  for (const auto& [name, region] : options.regions) static_cast<void>(catalog.tensor(name));
}

void check_options_for_parts(const Catalog& catalog, const LoadOptions& options) {
  check_options(catalog, options);
  if (options.slices.empty() && options.regions.empty()) return;
  fail(ErrorCode::InvalidArgument,
       "load: each part has its own region, so the options can have none");
}

TensorRegion region_of(std::string_view name, const LoadOptions& options) {
  const auto found = options.regions.find(name);
  TensorRegion region = found == options.regions.end() ? TensorRegion() : found->second;
  if (const auto slice = options.slices.find(name); slice != options.slices.end()) {
    region.push_back(slice->second);
  }
  return region;
}

std::vector<Selection> select(const Catalog& catalog, const LoadOptions& options) {
  check_options(catalog, options);
  std::vector<const TensorInfo*> tensors;
  if (options.names) {
    for (const std::string& name : *options.names) tensors.push_back(&catalog.tensor(name));
    std::ranges::sort(tensors);
    tensors.erase(std::unique(tensors.begin(), tensors.end()), tensors.end());
  } else {
    for (const TensorInfo& tensor : catalog.contents.tensors) tensors.push_back(&tensor);
  }
  std::vector<Selection> selections;
  selections.reserve(tensors.size());
  for (const TensorInfo* tensor : tensors) {
    selections.emplace_back(catalog, *tensor, region_of(tensor->name, options), options.dtype);
  }
  return selections;
}

}  // namespace ferry::detail
