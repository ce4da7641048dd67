#pragma once

#include <vector>

#include <ferry/checkpoint.hpp>

#include "checkpoint/catalog.hpp"
#include "transfer/file_pipeline.hpp"

namespace ferry::detail {

/// What a load's options make of one tensor.
class Selection {
 public:
  /// Throws if the region is not valid. A floating tensor is cast to `dtype`, if there is one.
  Selection(const Catalog& catalog, const TensorInfo& tensor, const TensorRegion& region,
            std::optional<DType> dtype);

  [[nodiscard]] const TensorInfo& tensor() const noexcept { return *tensor_; }
  [[nodiscard]] const File& file() const noexcept { return *file_; }

  /// Of the array that it loads as.
  [[nodiscard]] DType dtype() const noexcept { return dtype_; }
  [[nodiscard]] const Shape& shape() const noexcept { return shape_; }
  [[nodiscard]] std::size_t nbytes() const { return byte_size(shape_, dtype_); }

  /// The tensor, described as it is once loaded.
  [[nodiscard]] TensorInfo info() const;

  /// The bytes of the file that could stand for it as they are: it is whole, not cast, and aligned
  /// to its elements. Otherwise empty.
  [[nodiscard]] Range usable_in_place() const;

  /// Throws as `copy` does if it does not fit `dst`.
  [[nodiscard]] FileRead into(const char* operation, const BufferView& dst) const;

 private:
  void apply(TensorRegion region);
  void apply_to_blocks(const TensorRegion& region, std::int64_t block_elements);

  const TensorInfo* tensor_;
  const File* file_;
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
