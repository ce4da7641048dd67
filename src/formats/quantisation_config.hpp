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

/// One way in which a config says that weights are quantised.
struct WeightFormat {
  static constexpr std::size_t whole_axis = SIZE_MAX;

  unsigned bits = 8;
  std::size_t block_rows = 1;  ///< The weights that share a scale.
  std::size_t block_columns = whole_axis;
  bool is_symmetric = true;  ///< If not, it must have zero points.
  std::string mode = {};     ///< MLX's.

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
  /// A config gives these to modules by patterns that only the model's code can match. A tensor's
  /// shapes must therefore agree with just one.
  std::vector<WeightFormat> formats;
  std::map<std::string, WeightFormat, std::less<>> formats_by_module;
  bool is_reordered = false;  ///< GPTQ's `desc_act`.
  bool has_zero_points_less_one = false;
};

/// Whether a quantiser leaves a file of this name beside config.json, with its settings.
bool is_quantisers_file(std::string_view name) noexcept;

/// From config.json in a folder, or else from the file that a quantiser leaves beside it. Throws
/// `BadFormat`, or `Unsupported` for a method or a setting that cannot be decoded.
QuantisationConfig read_quantisation_config(const FileStore& store,
                                            const std::filesystem::path& folder);

}  // namespace ferry::detail
