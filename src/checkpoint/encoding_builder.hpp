#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <ferry/checkpoint.hpp>

#include "encodings/encoding.hpp"

namespace ferry::detail {

struct Catalog;

/// How the cells of a stored tensor map to the weights, when it is a part of an encoding.
struct PartLayout {
  encodings::Grouping down = {};
  encodings::Grouping across = {};
  encodings::Packing packing = encodings::Packing::None;
  bool is_transposed = false;
  /// The real type of the cells, if the file declares another. Row lengths are then counted in this
  /// type.
  std::optional<DType> dtype = std::nullopt;
};

/// Assembles one quantised tensor from stored tensors whose names share a stem. A part is accepted
/// only if its shape matches the weights, so no tile can read outside it.
class EncodingBuilder {
 public:
  /// `stem` is the prefix that the names of all the parts share.
  EncodingBuilder(const Catalog& catalog, const TensorInfo& codes, std::string_view stem);

  [[nodiscard]] const TensorInfo& codes() const noexcept { return *taken_.front(); }
  [[nodiscard]] std::string_view stem() const noexcept { return stem_; }

  /// Returns the tensor whose name is the stem plus `ending`, or null.
  [[nodiscard]] const TensorInfo* find(std::string_view ending) const;
  /// Like `find`, but also records the tensor as a part, so that it is not loaded by itself.
  const TensorInfo* take(std::string_view ending);
  /// Like `take`, but throws `BadFormat` unless the tensor exists and has one of `dtypes`.
  const TensorInfo& need(std::string_view ending, std::span<const DType> dtypes);
  [[nodiscard]] std::span<const TensorInfo* const> taken() const noexcept { return taken_; }

  /// Reads the values of a short list of i32 or i64 from its file. Blocks.
  [[nodiscard]] std::vector<std::int64_t> read_integers(const TensorInfo& tensor) const;

  /// Whether `tensor` has the shape that `layout` requires. Set `encoding.shape` first.
  [[nodiscard]] bool fits(const TensorInfo& tensor, const PartLayout& layout) const;
  /// Adds `tensor` to the encoding as a part. Throws `BadFormat` unless it `fits`.
  void add(encodings::Role role, const TensorInfo& tensor, const PartLayout& layout);

  encodings::Encoding encoding;

 private:
  [[nodiscard]] Shape expected_shape(const PartLayout& layout) const;
  [[nodiscard]] bool is_shared(const TensorInfo& tensor, const PartLayout& layout) const;

  const Catalog& catalog_;
  std::string_view stem_;
  std::vector<const TensorInfo*> taken_;
};

/// Describes a tensor for an error message, as in `"name" (F16[4, 8])`.
std::string describe_stored(const TensorInfo& tensor);

}  // namespace ferry::detail
