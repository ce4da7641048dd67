#include "cast_warnings.hpp"

#include <algorithm>

#include <fmt/format.h>

#include <ferry/convert.hpp>

#include "report.hpp"

namespace ferry::cli {

void warn_of_unscaled_weights(const Checkpoint& checkpoint, const LoadOptions& options) {
  if (!options.dtype || options.dequantize) return;
  const std::vector<TensorInfo>& tensors = checkpoint.tensors();
  const auto is_scale = [](const TensorInfo& tensor) {
    return tensor.name.find("scale") != std::string::npos;
  };
  const auto cast = std::ranges::find_if(tensors, [&](const TensorInfo& tensor) {
    return tensor.dtype >= DType::F8E4M3 && tensor.dtype <= DType::F8E5M2FNUZ &&
           tensor.dtype != options.dtype && !is_scale(tensor);
  });
  if (cast == tensors.end() || std::ranges::none_of(tensors, is_scale)) return;
  warn(
      fmt::format("8-bit weights such as \"{}\" are cast without their scales, so they are not the "
                  "model's; add --dequantize",
                  cast->name));
}

void warn_of_overflows(const Checkpoint& checkpoint, const NamedViews& loaded,
                       const LoadOptions& options) {
  if (!options.dtype && !options.dequantize) return;
  for (const auto& [name, view] : loaded) {
    const std::string warning = overflow_warning(checkpoint, name, view, options.dequantize);
    if (!warning.empty()) warn(warning);
  }
}

}  // namespace ferry::cli
