#pragma once

#include "formats/header.hpp"
#include "io/file.hpp"

namespace ferry::detail {

inline constexpr std::uint32_t default_gguf_alignment = 32;

bool is_gguf(std::string_view start) noexcept;

/// Reads a header of version 2 or 3, and checks that its tensors lie within the file. Throws
/// `BadFormat` with the cause.
Header read_gguf_header(const File& file);

}  // namespace ferry::detail
