#include "checkpoint/selection.hpp"

#include <algorithm>
#include <numeric>

#include "base/checked.hpp"
#include "base/dtype.hpp"
#include "base/layout.hpp"
#include "encodings/ggml_library.hpp"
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
  const std::size_t row = shape.rank() == 0 ? 1 : as_size(shape[shape.rank() - 1]);
  if (row % tensor.block_elements != 0) return {tensor.nbytes};  // A type whose block is unknown.
  const std::size_t rows = row == 0 ? 0 : shape.elements() / row;
  return with_last_extent(shape, rows == 0 ? 0 : as_signed(tensor.nbytes / rows));
}

/// Turns a `Slice::shard` into a range of an axis of that extent. Other slices are unchanged.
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

/// Finds the stored tensor for `name`. Under `dequantize`, a decoded tensor's name gives its codes.
const TensorInfo& stored_for(const Catalog& catalog, std::string_view name,
                             const LoadOptions& options) {
  if (!options.dequantize) return catalog.tensor(name);
  if (const TensorInfo* codes = catalog.decoded.codes_of(name)) return *codes;
  const TensorInfo& tensor = catalog.tensor(name);
  if (!catalog.decoded.absorbs(tensor) && !catalog.decoded.with_codes(tensor)) return tensor;
  fail_on(catalog.path, ErrorCode::InvalidArgument, "tensor ", quote(name),
          " is a part of a quantised weight, so dequantize leaves it out");
}

/// Returns null if the options leave the tensor as it is stored.
const DecodedTensor* decoded_for(const Catalog& catalog, const TensorInfo& stored,
                                 const LoadOptions& options) {
  return options.dequantize ? catalog.decoded.with_codes(stored) : nullptr;
}

void check_decodable(const Catalog& catalog, const DecodedTensor& decoded) {
  try {
    throw_if(decoded.failure);
    if (const GgufType* type = decoded.encoding.gguf_type) encodings::block_decoder(*type);
  } catch (const Error& error) {
    fail_on(catalog.path, error.code(), "cannot dequantize ", quote(decoded.info.name), ": ",
            error.what());
  }
}

BufferView view_of_decoded(const encodings::Encoding& encoding) {
  const BufferView weights = stored_view(DType::F32, encoding.shape);
  return encoding.is_transposed ? weights.permuted({0, 2, 1}) : weights;
}

BufferView view_of_stored(const TensorInfo& tensor, const Layout& layout) {
  if (tensor.block_elements > 1) return stored_view(tensor.dtype, shape_in_bytes(tensor));
  if (is_row_major(layout)) return stored_view(tensor.dtype, tensor.shape);
  return stored_view(tensor.dtype, {bounds("load", layout).end})
      .strided(layout.shape, layout.strides);
}

}  // namespace

Selection::Selection(const Catalog& catalog, std::string_view name, const TensorRegion& region,
                     const LoadOptions& options)
    : Selection(catalog, stored_for(catalog, name, options), region, options) {}

Selection::Selection(const TensorInfo& tensor, const encodings::Encoding* encoding,
                     const StoredTensor& stored, std::optional<DType> dtype)
    : tensor_(&tensor),
      encoding_(encoding),
      file_(stored.file),
      offset_(stored.offset),
      stored_(encoding ? view_of_decoded(*encoding) : view_of_stored(tensor, stored.layout)),
      logical_shape_(tensor.shape),
      shape_(*stored_.shape()),
      dtype_(kind_of(tensor.dtype) == DTypeKind::Float ? dtype.value_or(tensor.dtype)
                                                       : tensor.dtype) {}

Selection Selection::whole(const Catalog& catalog, const TensorInfo& stored,
                           const LoadOptions& options) {
  const DecodedTensor* decoded = decoded_for(catalog, stored, options);
  if (decoded == nullptr) return {stored, nullptr, catalog.stored(stored), options.dtype};
  check_decodable(catalog, *decoded);
  return {decoded->info, &decoded->encoding, catalog.stored(stored),
          options.dtype.value_or(DType::BF16)};
}

Selection::Selection(const Catalog& catalog, const TensorInfo& stored, const TensorRegion& region,
                     const LoadOptions& options)
    : Selection(whole(catalog, stored, options)) {
  if (region.empty()) return;
  try {
    apply(region);
  } catch (const Error& error) {
    std::string slices;
    for (const Slice& slice : region) slices += concat(slices.empty() ? "" : " and ", slice);
    fail_again(error, "load: ", slices, " of tensor ", quote(tensor_->name), ", ",
               decodes() ? encoding_->name : tensor_->dtype_name, tensor_->shape, ": ",
               error.what());
  }
}

void Selection::apply(TensorRegion region) {
  // Slices are applied from the last axis to the first, so that dropping an axis does not renumber
  // those still to be sliced.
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

/// Slices a tensor whose elements share bytes, by slicing the bytes. A slice may not cut a block.
void Selection::apply_to_blocks(const TensorRegion& region, std::int64_t block_elements) {
  const Shape& whole = tensor_->shape;
  const std::int64_t last_axis = as_signed(whole.rank()) - 1;
  const std::int64_t row = whole[whole.rank() - 1];
  const auto refuse = [block_elements] {
    fail(ErrorCode::Unsupported, "it would cut a block of ", block_elements, " elements");
  };
  const Shape bytes = shape_in_bytes(*tensor_);
  if (row % block_elements != 0) refuse();
  const std::int64_t blocks = row / block_elements;
  const std::int64_t block_bytes = blocks == 0 ? 0 : bytes[whole.rank() - 1] / blocks;

  BufferView elements = stored_view(DType::U8, whole);
  stored_ = stored_view(DType::U8, bytes);
  for (Slice slice : region) {
    elements = sliced(elements, slice);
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
  if (!tensor_->verbatim || !is_whole || dtype_ != tensor_->dtype ||
      tensor_->offset % alignment != 0)
    return {};
  return {tensor_->offset, tensor_->offset + tensor_->nbytes};
}

std::size_t Selection::encoded_bytes() const {
  return kept_bytes(DecodeMove::plan("load", stored_view(dtype_, shape_), stored_, *encoding_));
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
    return FileRead{file_, tensor_->name, FileMove::from_file(operation, view, stored_, offset_)};
  };
  try {
    const BufferView typed = dst.dtype() || dtype_ == tensor_->dtype ? dst : dst.typed(dtype_);
    if (decodes()) {
      return {.file = file_,
              .name = tensor_->name,
              .decodes = DecodeMove::plan(operation, typed.dtype() ? typed : typed.typed(dtype_),
                                          stored_, *encoding_)};
    }
    if (tensor_->block_elements > 1 && typed.dtype().value_or(DType::U8) != DType::U8) {
      fail(ErrorCode::Unsupported, operation, ": cannot cast ", tensor_->dtype_name, " to ",
           *typed.dtype(), "; quantised types load as their bytes, unless dequantize is set");
    }
    if (stored_.dtype() == tensor_->dtype) return read(typed);
    // A slice of a packed type is checked as elements, and moved as bytes.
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
  if (options.dequantize) catalog.decoded.check_config();
  for (const auto& [name, slice] : options.slices) stored_for(catalog, name, options);
  for (const auto& [name, region] : options.regions) stored_for(catalog, name, options);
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
    for (const std::string& name : *options.names)
      tensors.push_back(&stored_for(catalog, name, options));
    std::ranges::sort(tensors);
    tensors.erase(std::unique(tensors.begin(), tensors.end()), tensors.end());
  } else {
    for (const TensorInfo& tensor : catalog.contents.tensors) {
      if (!options.dequantize || !catalog.decoded.absorbs(tensor)) tensors.push_back(&tensor);
    }
  }
  std::vector<Selection> selections;
  selections.reserve(tensors.size());
  for (const TensorInfo* tensor : tensors) {
    const DecodedTensor* decoded = decoded_for(catalog, *tensor, options);
    const std::string& name = decoded ? decoded->info.name : tensor->name;
    selections.emplace_back(catalog, *tensor, region_of(name, options), options);
  }
  return selections;
}

}  // namespace ferry::detail
