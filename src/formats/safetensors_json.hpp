#pragma once

#include <string_view>

#include "formats/header.hpp"

namespace ferry::detail {

inline constexpr std::string_view safetensors_metadata_key = "__metadata__";

/// Parses the JSON of a safetensors header. The tensors are in the order written, and are checked
/// one by one but not against each other. Their offsets count from the end of the header, and their
/// ends fit in 63 bits. Throws `BadFormat`.
Header parse_safetensors_json(std::string_view json);

}  // namespace ferry::detail
