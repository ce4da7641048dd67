#include "formats/model_config.hpp"

#include <array>
#include <string_view>
#include <vector>

#include <nlohmann/json.hpp>

#include "formats/json_text.hpp"

namespace ferry::detail {
namespace {

/// Python's `json` writes these words, which are not valid JSON. They are replaced by special
/// strings before parsing, and restored afterwards.
constexpr std::array<std::string_view, 3> non_finite_words{"-Infinity", "Infinity", "NaN"};

std::string placeholder_for(std::string_view word) { return concat(R"("\u0000)", word, '"'); }

/// Empty for a dtype that no model is run in.
std::string_view pytorch_name(DType dtype) noexcept {
  switch (dtype) {
    case DType::F16:
      return "float16";
    case DType::BF16:
      return "bfloat16";
    case DType::F32:
      return "float32";
    case DType::F64:
      return "float64";
    default:
      return {};
  }
}

void update(nlohmann::ordered_json& top, std::string_view dtype, bool dequantized) {
  if (const auto mlx = top.find("quantization");
      dequantized && mlx != top.end() && mlx->contains("group_size")) {
    top.erase(mlx);
  }
  // A model of several parts has a nested config for each, such as "text_config".
  for (std::vector left{&top}; !left.empty();) {
    nlohmann::ordered_json& config = *left.back();
    left.pop_back();
    const auto is_of_quantiser = [](const std::string& key) {
      return key == "quantization_config" || key == "compression_config";
    };
    if (dequantized) {
      config.erase("quantization_config");
      config.erase("compression_config");
    }
    for (auto& [key, value] : config.get_ref<nlohmann::ordered_json::object_t&>()) {
      if ((key == "dtype" || key == "torch_dtype") && value.is_string() && !dtype.empty()) {
        value = dtype;
      } else if (value.is_object() && !is_of_quantiser(key) &&
                 (key.ends_with("_config") || value.contains("model_type"))) {
        left.push_back(&value);
      }
    }
  }
}

}  // namespace

std::string updated_config(const std::string& text, std::optional<DType> dtype, bool dequantized) {
  std::string json = text;
  for (const std::string_view word : non_finite_words) {
    replace_word(json, word, placeholder_for(word));
  }
  const auto old = parse_json_object<nlohmann::ordered_json>(json);
  nlohmann::ordered_json config = old;
  update(config, dtype ? pytorch_name(*dtype) : "", dequantized);
  if (config == old) return text;

  json = config.dump(2) + '\n';
  for (const std::string_view word : non_finite_words) {
    const std::string placeholder = placeholder_for(word);
    for (std::size_t at = 0; (at = json.find(placeholder, at)) != std::string::npos;) {
      json.replace(at, placeholder.size(), word);
    }
  }
  return json;
}

}  // namespace ferry::detail
