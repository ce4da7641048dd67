#pragma once

#include <map>
#include <string>
#include <string_view>

#include <ferry/checkpoint.hpp>

#include "base/error.hpp"
#include "encodings/encoding.hpp"

namespace ferry::detail {

struct Catalog;
struct QuantisationConfig;
class EncodingBuilder;
class FileStore;

/// A quantised tensor, as it appears when it is loaded with `dequantize`.
struct DecodedTensor {
  TensorInfo info;  ///< Has dtype f32, and the file and offset of the codes.
  encodings::Encoding encoding;
  Failure failure;  ///< Set if this tensor cannot be decoded. Other tensors may still load.
};

/// Groups a checkpoint's stored tensors into the quantised tensors that `dequantize` decodes. The
/// parts of one tensor may lie in different shards, so this is built after all the headers are
/// read.
class DecodedTensors {
 public:
  DecodedTensors() = default;
  /// Finds the quantised tensors, and sets `encoding` in the catalog's entry for each of their
  /// parts. If any tensor may be quantised and `store` is not null, reads the quantisation config
  /// from it. Errors in the config or the tensors are kept, and thrown only when decoding is asked
  /// for.
  DecodedTensors(Catalog& catalog, const FileStore* store);

  /// Throws if the config is not valid, or names a method that cannot be decoded.
  void check_config() const { throw_if(config_failure_); }

  /// The decoded tensor whose codes are `stored`, or null.
  [[nodiscard]] const DecodedTensor* with_codes(const TensorInfo& stored) const noexcept;
  /// The stored codes of the decoded tensor called `name`, or null.
  [[nodiscard]] const TensorInfo* codes_of(std::string_view name) const noexcept;
  /// Whether `stored` is a scale or other auxiliary part, which `dequantize` leaves out.
  [[nodiscard]] bool absorbs(const TensorInfo& stored) const noexcept;
  /// The codes of the quantised tensor that `stored` is part of, which may be `stored` itself. Null
  /// for a plain tensor. If codes cannot be decoded, every tensor of their module except its bias
  /// counts as a part.
  [[nodiscard]] const TensorInfo* codes_for_part(const TensorInfo& stored) const noexcept;

 private:
  void recognise(Catalog& catalog, const TensorInfo& codes, const QuantisationConfig& config);
  void absorb_parts(Catalog& catalog, const TensorInfo& codes, const EncodingBuilder& builder);
  void refuse_codes_without_scales(const Catalog& catalog, bool is_quantised);
  void refuse_codes_stored_as_floats(const Catalog& catalog);
  void add(const TensorInfo& codes, DecodedTensor decoded);

  std::map<const TensorInfo*, DecodedTensor> by_codes_;
  std::map<std::string_view, const TensorInfo*> codes_by_name_;
  // From each auxiliary part to its codes.
  std::map<const TensorInfo*, const TensorInfo*> absorbed_;
  std::map<std::string_view, const TensorInfo*> undecodable_by_module_;
  Failure config_failure_;
};

}  // namespace ferry::detail
