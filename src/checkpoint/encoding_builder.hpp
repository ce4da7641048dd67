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

/// How a stored tensor serves as a part.
struct PartLayout {
  encodings::Grouping down = {};
  encodings::Grouping across = {};
  encodings::Packing packing = encodings::Packing::None;
  bool is_transposed = false;
  /// What its bytes are, if not what the file calls them. Its rows' lengths are then in those.
  std::optional<DType> dtype = std::nullopt;
};

/// Puts one quantised tensor together from stored ones, whose names differ only in their ends. It
/// takes a part only if its shape is what the weights need, so no tile can reach outside it.
class EncodingBuilder {
 public:
  /// `stem` is what the names start with.
  EncodingBuilder(const Catalog& catalog, const TensorInfo& codes, std::string_view stem);

  [[nodiscard]] const TensorInfo& codes() const noexcept { return *taken_.front(); }
  [[nodiscard]] std::string_view stem() const noexcept { return stem_; }

  /// Null if there is no such tensor.
  [[nodiscard]] const TensorInfo* find(std::string_view ending) const;
  /// The same, and leaves it out of what is loaded.
  const TensorInfo* take(std::string_view ending);
  /// The same, but throws `BadFormat` unless there is one, of one of these dtypes.
  const TensorInfo& need(std::string_view ending, std::span<const DType> dtypes);
  [[nodiscard]] std::span<const TensorInfo* const> taken() const noexcept { return taken_; }

  /// The values of a short list of i32 or i64.
  [[nodiscard]] std::vector<std::int64_t> read_integers(const TensorInfo& tensor) const;

  /// These two need the encoding's shape.
  [[nodiscard]] bool fits(const TensorInfo& tensor, const PartLayout& layout) const;
  /// Throws `BadFormat` unless it fits.
  void add(encodings::Role role, const TensorInfo& tensor, const PartLayout& layout);

  encodings::Encoding encoding;

 private:
  [[nodiscard]] Shape expected_shape(const PartLayout& layout) const;
  [[nodiscard]] bool is_shared(const TensorInfo& tensor, const PartLayout& layout) const;

  const Catalog& catalog_;
  std::string_view stem_;
  std::vector<const TensorInfo*> taken_;
};

/// `"name" (F16[4, 8])`
std::string describe_stored(const TensorInfo& tensor);

}  // namespace ferry::detail
