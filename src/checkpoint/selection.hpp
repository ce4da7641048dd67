#pragma once

#include <vector>

#include <ferry/checkpoint.hpp>

#include "checkpoint/catalog.hpp"
#include "transfer/file_pipeline.hpp"

namespace ferry::detail {

/// What a load's options make of one tensor.
class Selection {
 public:
  /// Takes the options' `dtype` and `dequantize`. Throws if there is no such tensor under those, it
  /// cannot be decoded, or the region is not valid.
  Selection(const Catalog& catalog, std::string_view name, const TensorRegion& region,
            const LoadOptions& options);
  /// The same for a stored tensor, which stands for the decoded one if it holds that one's codes.
  Selection(const Catalog& catalog, const TensorInfo& stored, const TensorRegion& region,
            const LoadOptions& options);

  /// The whole tensor: as it is stored, or else decoded.
  [[nodiscard]] const TensorInfo& tensor() const noexcept { return *tensor_; }
  [[nodiscard]] bool decodes() const noexcept { return encoding_ != nullptr; }
  [[nodiscard]] const File& file() const noexcept { return *file_; }

  /// Of the array that it loads as.
  [[nodiscard]] DType dtype() const noexcept { return dtype_; }
  [[nodiscard]] const Shape& shape() const noexcept { return shape_; }
  [[nodiscard]] std::size_t nbytes() const { return byte_size(shape_, dtype_); }

  /// The size of the tiles that it is decoded from: see `KeptTiles`.
  [[nodiscard]] std::size_t encoded_bytes() const;

  /// The tensor, described as it is once loaded.
  [[nodiscard]] TensorInfo info() const;

  /// The bytes of the file that could stand for it as they are: it is whole, not cast, and aligned
  /// to its elements. Otherwise empty.
  [[nodiscard]] Range usable_in_place() const;

  /// Throws as `copy` does if it does not fit `dst`.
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

/// Throws `InvalidArgument` if the dtype is not a floating one, or a slice is of no tensor.
void check_options(const Catalog& catalog, const LoadOptions& options);

/// The same, where parts bring their own regions, so that the options may have none.
void check_options_for_parts(const Catalog& catalog, const LoadOptions& options);

/// All the slices that the options have for a tensor.
TensorRegion region_of(std::string_view name, const LoadOptions& options);

/// The tensors that the options name, each once, in the order in which they are stored.
std::vector<Selection> select(const Catalog& catalog, const LoadOptions& options);

}  // namespace ferry::detail
