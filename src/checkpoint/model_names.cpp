#include "checkpoint/model_names.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "formats/index.hpp"
#include "formats/safetensors.hpp"

namespace ferry::detail {
namespace {

namespace fs = std::filesystem;

}  // namespace

bool starts_with_any(std::string_view name, std::span<const std::string_view> stems) noexcept {
  return std::ranges::any_of(stems, [&](std::string_view stem) { return name.starts_with(stem); });
}

bool ends_with_any(std::string_view name, std::span<const std::string_view> endings) noexcept {
  return std::ranges::any_of(endings,
                             [&](std::string_view ending) { return name.ends_with(ending); });
}

bool holds_weights(std::string_view name) {
  if (ends_with_any(name, weights_endings)) return true;
  if (!name.ends_with(".json") || name.find(".index.") == std::string_view::npos) return false;
  return std::ranges::any_of(weights_endings, [&](std::string_view ending) {
    return name.find(concat(ending, '.')) != std::string_view::npos;
  });
}

std::vector<fs::path> preferred_by_transformers(const fs::path& chosen) {
  const std::string name = chosen.filename();
  const fs::path folder = chosen.parent_path();
  const std::size_t at = name.rfind(index_ending);
  if (at != std::string::npos && chosen.extension() == ".json") {
    const std::string variant = chosen.stem().native().substr(at + index_ending.size());
    return {folder / concat(name.substr(0, at), variant, safetensors_extension)};
  }
  if (starts_with_any(name, usual_stems)) return {};
  return {folder / "pytorch_model.bin", folder / concat("pytorch_model.bin", index_suffix)};
}

std::string usual_name_for(const fs::path& checkpoint) {
  for (const std::string_view stem : usual_stems) {
    if (stem != "pytorch_model" && checkpoint.filename().native().starts_with(stem)) {
      return concat(stem, safetensors_extension);
    }
  }
  return std::string(default_file_name);
}

}  // namespace ferry::detail
