#pragma once

#include <optional>
#include <string>

#include <ferry/dtype.hpp>

namespace ferry::detail {

/// The text of a model's config.json once its weights have been cast to `dtype`, dequantised, or
/// both. If the config says nothing of either, it is the same text. Throws `BadFormat`.
std::string updated_config(const std::string& text, std::optional<DType> dtype, bool dequantized);

}  // namespace ferry::detail
