#pragma once

#include <optional>
#include <string>

#include <ferry/dtype.hpp>

namespace ferry::detail {

/// Returns a model's config.json, updated for weights that were cast to `dtype`, dequantised, or
/// both. The text is unchanged if there is nothing to update. Throws `BadFormat`.
std::string updated_config(const std::string& text, std::optional<DType> dtype, bool dequantized);

}  // namespace ferry::detail
