#pragma once

#include <string_view>

#include "formats/header.hpp"

namespace ferry::detail {

inline constexpr std::string_view safetensors_metadata_key = "__metadata__";

/// The entries of a safetensors header, in the order written and each checked by itself alone.
/// Their offsets count from the end of the header, and their ends fit in 63 bits. Throws
/// `BadFormat`.
Header parse_safetensors_json(std::string_view json);

}  // namespace ferry::detail
