#include "formats/quantisation_config.hpp"

#include <algorithm>
#include <array>
#include <optional>

#include <nlohmann/json.hpp>

#include "base/checked.hpp"
#include "formats/json_text.hpp"

namespace ferry::detail {
namespace {

using Json = nlohmann::json;
using Method = QuantisationConfig::Method;

constexpr std::size_t largest_config = 16 * MiB;
constexpr std::size_t most_formats = 64;

/// Returns null if the key is absent, or its value is null.
const Json* member(const Json& object, const char* key) {
  const auto found = object.find(key);
  return found == object.end() || found->is_null() ? nullptr : &*found;
}

std::string text_of(const Json& object, const char* key, const char* absent = "") {
  const Json* value = member(object, key);
  if (value == nullptr) return absent;
  if (!value->is_string()) fail(ErrorCode::BadFormat, key, " must be a string");
  return trimmed_lower_case(value->get_ref<const std::string&>());
}

bool flag_of(const Json& object, const char* key, bool absent) {
  const Json* value = member(object, key);
  if (value == nullptr) return absent;
  if (!value->is_boolean()) fail(ErrorCode::BadFormat, key, " must be true or false");
  return value->get<bool>();
}

std::size_t positive(const Json* value, const char* key, std::size_t most = INT32_MAX) {
  if (value && value->is_number_unsigned() && *value > 0 && *value <= most) return *value;
  fail(ErrorCode::BadFormat, key, " must be a whole number from 1 to ", most);
}

void read_bits(WeightFormat& format, const Json& object, const char* key) {
  format.bits = static_cast<unsigned>(positive(member(object, key), key, 8));
}

void read_group_size(WeightFormat& format, const Json& object, const char* key = "group_size") {
  const Json* size = member(object, key);
  format.block_columns = size && *size == -1 ? WeightFormat::whole_axis : positive(size, key);
}

void read_block(WeightFormat& format, const Json& object, const char* key) {
  const Json* block = member(object, key);
  if (block == nullptr || !block->is_array() || block->size() != 2) {
    fail(ErrorCode::BadFormat, key, " must be a list of two numbers");
  }
  format.block_rows = positive(&block->front(), key);
  format.block_columns = positive(&block->back(), key);
}

void expect_setting(const Json& object, const char* key, std::initializer_list<const char*> known) {
  const std::string value = text_of(object, key, *known.begin());
  if (std::ranges::find(known, value) != known.end()) return;
  fail(ErrorCode::Unsupported, "its ", key, ", ", quote(value), ", cannot be decoded");
}

void add_format(QuantisationConfig& config, WeightFormat format) {
  if (std::ranges::find(config.formats, format) != config.formats.end()) return;
  if (config.formats.size() == most_formats) {
    fail(ErrorCode::BadFormat, "it has more formats of weights than the limit of ", most_formats);
  }
  config.formats.push_back(std::move(format));
}

void read_fp8(QuantisationConfig& config, const Json& settings) {
  if (!member(settings, "weight_block_size")) return;
  read_block(config.formats.emplace_back(), settings, "weight_block_size");
}

void read_config_groups(QuantisationConfig& config, const Json& settings) {
  const Json* groups = member(settings, "config_groups");
  if (groups == nullptr) return;
  for (const Json& group : *groups) {
    const Json* weights = member(group, "weights");
    if (weights == nullptr || (member(*weights, "num_bits") && (*weights)["num_bits"] > 8)) {
      continue;
    }
    WeightFormat format{.is_symmetric = flag_of(*weights, "symmetric", true)};
    read_bits(format, *weights, "num_bits");
    const std::string strategy = text_of(*weights, "strategy");
    if (strategy == "block") {
      read_block(format, *weights, "block_structure");
    } else if (member(*weights, "group_size")) {
      read_group_size(format, *weights);
    } else if (strategy != "channel") {
      format.block_rows = WeightFormat::whole_axis;
    }
    add_format(config, format);
  }
}

void read_compressed_tensors(QuantisationConfig& config, const Json& settings) {
  if (const Json* transforms = member(settings, "transform_config");
      transforms && !transforms->empty()) {
    fail(ErrorCode::Unsupported, "its transform_config rotates the weights, which is not undone");
  }
  if (const Json* sparsity = member(settings, "sparsity_config")) {
    expect_setting(*sparsity, "format", {"dense"});
  }
  const auto expect_format = [](const Json& object) {
    expect_setting(
        object, "format",
        {"dense", "float-quantized", "int-quantized", "naive-quantized", "pack-quantized",
         "nvfp4-pack-quantized", "mxfp4-pack-quantized", "mxfp8-quantized", "mixed-precision"});
  };
  expect_format(settings);
  if (const Json* groups = member(settings, "config_groups")) {
    std::for_each(groups->begin(), groups->end(), expect_format);
  }
  read_config_groups(config, settings);
}

void read_model_opt(QuantisationConfig& /*config*/, const Json& settings) {
  expect_setting(settings, "quant_algo",
                 {"fp8", "fp8_per_channel_per_token", "nvfp4", "mixed_precision"});
}

void read_gptq(QuantisationConfig& config, const Json& settings) {
  const char* const key = member(settings, "checkpoint_format") ? "checkpoint_format" : "format";
  expect_setting(settings, key, {"gptq", "gptq_v2"});
  if (flag_of(settings, "is_marlin_format", false)) {
    fail(ErrorCode::Unsupported, "its weights are in Marlin's layout, which cannot be decoded");
  }
  config.has_zero_points_less_one = text_of(settings, key) != "gptq_v2";
  config.is_reordered = flag_of(settings, "desc_act", false);
  WeightFormat usual;
  read_bits(usual, settings, "bits");
  read_group_size(usual, settings);
  add_format(config, usual);

  const Json* exceptions = member(settings, "dynamic");
  if (exceptions == nullptr) return;
  for (const Json& exception : *exceptions) {
    WeightFormat format = usual;
    if (member(exception, "bits")) read_bits(format, exception, "bits");
    if (member(exception, "group_size")) read_group_size(format, exception);
    config.is_reordered |= flag_of(exception, "desc_act", false);
    add_format(config, format);
  }
}

void read_awq(QuantisationConfig& config, const Json& settings) {
  expect_setting(settings, "version", {"gemm"});
  expect_setting(settings, "format", {"gemm"});
  expect_setting(settings, "checkpoint_format", {"gemm"});
  WeightFormat& format = config.formats.emplace_back();
  read_bits(format, settings, member(settings, "w_bit") ? "w_bit" : "bits");
  read_group_size(format, settings, member(settings, "w_bit") ? "q_group_size" : "group_size");
  if (format.bits != 4) fail(ErrorCode::Unsupported, "AWQ of ", format.bits, " bits is unknown");
}

void read_mlx(QuantisationConfig& config, const Json& settings) {
  const auto format_of = [](const Json& object) {
    expect_setting(object, "mode", {"affine", "mxfp4", "nvfp4", "mxfp8"});
    WeightFormat format{.mode = text_of(object, "mode", "affine")};
    read_bits(format, object, "bits");
    read_group_size(format, object);
    return format;
  };
  config.formats = {format_of(settings)};
  for (const auto& entry : settings.items()) {
    if (member(entry.value(), "bits")) {
      config.formats_by_module[entry.key()] = format_of(entry.value());
    }
  }
}

struct KnownMethod {
  std::string_view name;
  Method method;
  void (*read)(QuantisationConfig& config, const Json& settings);
};

constexpr std::array known_methods{
    KnownMethod{"fp8", Method::Fp8, read_fp8},
    KnownMethod{"fbgemm_fp8", Method::FbgemmFp8, read_fp8},
    KnownMethod{"mxfp4", Method::Mxfp4, nullptr},
    KnownMethod{"compressed-tensors", Method::CompressedTensors, read_compressed_tensors},
    KnownMethod{"modelopt", Method::ModelOpt, read_model_opt},
    KnownMethod{"gptq", Method::Gptq, read_gptq},
    KnownMethod{"awq", Method::Awq, read_awq},
    KnownMethod{"mlx", Method::Mlx, read_mlx},
};

QuantisationConfig interpret(const Json& settings, const char* usual_method) {
  QuantisationConfig config{.method_name = text_of(settings, "quant_method", usual_method)};
  const auto* known = std::ranges::find(known_methods, config.method_name, &KnownMethod::name);
  if (known == known_methods.end()) {
    fail(ErrorCode::Unsupported, "its quant_method, ", quote(config.method_name),
         ", cannot be decoded");
  }
  config.method = known->method;
  if (known->read) known->read(config, settings);
  return config;
}

std::optional<QuantisationConfig> in_model_config(const Json& config) {
  if (const Json* mlx = member(config, "quantization"); mlx && member(*mlx, "group_size")) {
    return interpret(*mlx, "mlx");
  }
  for (const Json* holder : {&config, member(config, "text_config")}) {
    for (const char* key : {"quantization_config", "compression_config"}) {
      const Json* settings = holder ? member(*holder, key) : nullptr;
      if (settings) return interpret(*settings, member(*settings, "quant_algo") ? "modelopt" : "");
    }
  }
  return std::nullopt;
}

struct ConfigFile {
  const char* name;
  std::optional<QuantisationConfig> (*find)(const Json& contents);
};

constexpr std::array config_files{
    ConfigFile{"config.json", in_model_config},
    ConfigFile{"hf_quant_config.json",
               [](const Json& contents) {
                 const Json* settings = member(contents, "quantization");
                 return std::optional(interpret(settings ? *settings : contents, "modelopt"));
               }},
    ConfigFile{"quantize_config.json",
               [](const Json& contents) { return std::optional(interpret(contents, "gptq")); }},
    ConfigFile{"quant_config.json",
               [](const Json& contents) { return std::optional(interpret(contents, "awq")); }},
};

}  // namespace

bool is_quantisers_file(std::string_view name) noexcept {
  return std::any_of(config_files.begin() + 1, config_files.end(),
                     [&](const ConfigFile& file) { return file.name == name; });
}

QuantisationConfig read_quantisation_config(const FileStore& store,
                                            const std::filesystem::path& folder) {
  for (const auto& [name, find] : config_files) {
    const std::unique_ptr<File> file = store.try_open(folder / name);
    if (!file) continue;
    if (file->size() > largest_config) {
      fail_on(file->path(), ErrorCode::BadFormat, "it has ", file->size(),
              " bytes, above a config's limit of ", largest_config);
    }
    std::string text = file->read_text(0, file->size());
    replace_non_finite_numbers(text);
    try {
      if (auto config = find(parse_json_object<Json>(text))) return std::move(*config);
    } catch (const Error& error) {
      fail_on(file->path(), error.code(), error.what());
    }
  }
  return {};
}

}  // namespace ferry::detail
