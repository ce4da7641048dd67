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

/// A quantised tensor, as `dequantize` gives it.
struct DecodedTensor {
  TensorInfo info;  ///< As f32, at the place of its codes.
  encodings::Encoding encoding;
  Failure failure;  ///< Why it cannot be decoded. Its other tensors may still load.
};

/// What a checkpoint's tensors become under `dequantize`. Parts may lie in different shards, so
/// they are grouped once all the headers have been read.
class DecodedTensors {
 public:
  DecodedTensors() = default;
  /// Also gives each part its `encoding`. If any tensor may be quantised, it reads the config from
  /// `store`, if there is one. What is wrong with either is thrown only when decoding is asked for.
  DecodedTensors(Catalog& catalog, const FileStore* store);

  /// Throws if the config is not valid, or names a method that cannot be decoded.
  void check_config() const { throw_if(config_failure_); }

  /// The one whose codes these are, or null.
  [[nodiscard]] const DecodedTensor* with_codes(const TensorInfo& stored) const noexcept;
  /// The codes of the one with this name, or null.
  [[nodiscard]] const TensorInfo* codes_of(std::string_view name) const noexcept;
  /// Whether it is left out, as a scale or the like.
  [[nodiscard]] bool absorbs(const TensorInfo& stored) const noexcept;
  /// The codes that it is or goes with, or null for a plain tensor. Where the scheme is not known,
  /// that is so for every tensor of their module but its bias.
  [[nodiscard]] const TensorInfo* codes_for_part(const TensorInfo& stored) const noexcept;

 private:
  void recognise(Catalog& catalog, const TensorInfo& codes, const QuantisationConfig& config);
  void absorb_parts(Catalog& catalog, const TensorInfo& codes, const EncodingBuilder& builder);
  void refuse_codes_without_scales(const Catalog& catalog, bool is_quantised);
  void refuse_codes_stored_as_floats(const Catalog& catalog);
  void add(const TensorInfo& codes, DecodedTensor decoded);

  std::map<const TensorInfo*, DecodedTensor> by_codes_;
  std::map<std::string_view, const TensorInfo*> codes_by_name_;
  std::map<const TensorInfo*, const TensorInfo*> absorbed_;  // Each with its codes.
  std::map<std::string_view, const TensorInfo*> undecodable_by_module_;
  Failure config_failure_;
};

}  // namespace ferry::detail
