#pragma once

#include <string>
#include <string_view>

#include "formats/header.hpp"
#include "io/file.hpp"

namespace ferry::detail {

inline constexpr std::string_view safetensors_extension = ".safetensors";
/// The name of the file that is read or written when only a folder is given.
inline constexpr std::string_view default_file_name = "model.safetensors";

/// Reads a header, and checks that its tensors account for every byte of the file. Throws
/// `BadFormat` with the cause.
Header read_safetensors_header(const File& file);

/// Returns everything that precedes the tensors' data, padded to a multiple of 8 bytes. The offsets
/// in `header` count from its end. Throws `InvalidArgument` if it exceeds `largest_header`.
std::string format_safetensors_header(const Header& header, bool keep_empty_metadata);

}  // namespace ferry::detail
