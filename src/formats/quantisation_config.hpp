#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "io/file_store.hpp"

namespace ferry::detail {

/// One format of quantised weights that a config declares.
struct WeightFormat {
  static constexpr std::size_t whole_axis = SIZE_MAX;

  unsigned bits = 8;
  std::size_t block_rows = 1;  ///< With `block_columns`, the block that shares a scale.
  std::size_t block_columns = whole_axis;
  bool is_symmetric = true;  ///< If false, the weights must have zero points.
  std::string mode = {};     ///< MLX's "mode".

  friend bool operator==(const WeightFormat&, const WeightFormat&) = default;
};

/// What a model's config says about its weights.
struct QuantisationConfig {
  enum class Method : std::uint8_t {
    None,
    Fp8,
    FbgemmFp8,
    Mxfp4,
    CompressedTensors,
    ModelOpt,
    Gptq,
    Awq,
    Mlx,
  };

  Method method = Method::None;
  std::string method_name;
  /// A config assigns these to modules by patterns that only the model's code can match. So a
  /// tensor's format is chosen by its shapes, which must suit exactly one.
  std::vector<WeightFormat> formats;
  std::map<std::string, WeightFormat, std::less<>> formats_by_module;
  bool is_reordered = false;  ///< GPTQ's `desc_act`.
  bool has_zero_points_less_one = false;
};

/// Whether `name` is one of the settings files that quantisers write beside config.json.
bool is_quantisers_file(std::string_view name) noexcept;

/// Reads the settings from config.json in `folder`, or else from a quantiser's own file beside it.
/// Throws `BadFormat`, or `Unsupported` for a method or a setting that cannot be decoded.
QuantisationConfig read_quantisation_config(const FileStore& store,
                                            const std::filesystem::path& folder);

}  // namespace ferry::detail
