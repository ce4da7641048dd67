#pragma once

#include <vector>

#include <ferry/checkpoint.hpp>

#include "checkpoint/catalog.hpp"
#include "transfer/file_pipeline.hpp"

namespace ferry::detail {

/// One tensor as a load will deliver it: its region, its dtype, and whether it is decoded.
class Selection {
 public:
  /// Uses the options' `dtype` and `dequantize`. Throws if no tensor has that name under those
  /// options, if the tensor cannot be decoded, or if the region is not valid.
  Selection(const Catalog& catalog, std::string_view name, const TensorRegion& region,
            const LoadOptions& options);
  /// Selects by stored tensor. Under `dequantize`, codes select the tensor that they decode to.
  Selection(const Catalog& catalog, const TensorInfo& stored, const TensorRegion& region,
            const LoadOptions& options);

  /// The whole tensor, before any slice or cast: decoded if `decodes()`, and otherwise as stored.
  [[nodiscard]] const TensorInfo& tensor() const noexcept { return *tensor_; }
  [[nodiscard]] bool decodes() const noexcept { return encoding_ != nullptr; }
  [[nodiscard]] const File& file() const noexcept { return *file_; }

  /// The dtype, shape and size of the loaded array.
  [[nodiscard]] DType dtype() const noexcept { return dtype_; }
  [[nodiscard]] const Shape& shape() const noexcept { return shape_; }
  [[nodiscard]] std::size_t nbytes() const { return byte_size(shape_, dtype_); }

  /// The size of the tiles that it is decoded from: see `KeptTiles`.
  [[nodiscard]] std::size_t encoded_bytes() const;

  /// The tensor, described as it is once loaded.
  [[nodiscard]] TensorInfo info() const;

  /// The tensor's bytes in the file, if they can be used without a copy: the tensor is stored
  /// verbatim, selected whole, not cast, and aligned to its elements. Otherwise empty.
  [[nodiscard]] Range usable_in_place() const;

  /// Plans the read into `dst`. Throws as `copy` does if the selection does not fit it.
  [[nodiscard]] FileRead into(const char* operation, const BufferView& dst) const;

 private:
  Selection(const TensorInfo& tensor, const encodings::Encoding* encoding,
            const StoredTensor& stored, std::optional<DType> dtype);
  static Selection whole(const Catalog& catalog, const TensorInfo& stored,
                         const LoadOptions& options);

  void apply(TensorRegion region);
  void apply_to_blocks(const TensorRegion& region, std::int64_t block_elements);

  const TensorInfo* tensor_;
  const encodings::Encoding* encoding_;  // Null unless it is decoded.
  const File* file_;
  std::uint64_t offset_;
  BufferView stored_;
  Shape logical_shape_;
  Shape shape_;
  DType dtype_;
};

/// Throws `InvalidArgument` if `options.dtype` is not a floating type, or a slice names no tensor.
/// Under `dequantize`, also throws any error in the quantisation config.
void check_options(const Catalog& catalog, const LoadOptions& options);

/// Like `check_options`, for calls whose parts have their own regions. The options must have no
/// slices or regions.
void check_options_for_parts(const Catalog& catalog, const LoadOptions& options);

/// All the slices that the options have for a tensor.
TensorRegion region_of(std::string_view name, const LoadOptions& options);

/// The tensors that the options name, each once, in the order in which they are stored.
std::vector<Selection> select(const Catalog& catalog, const LoadOptions& options);

}  // namespace ferry::detail
