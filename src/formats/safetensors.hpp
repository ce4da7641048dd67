#pragma once

#include <string>
#include <string_view>

#include "formats/header.hpp"
#include "io/file.hpp"

namespace ferry::detail {

inline constexpr std::string_view safetensors_extension = ".safetensors";
/// The file that a folder is taken to mean.
inline constexpr std::string_view default_file_name = "model.safetensors";

/// Reads a header, and checks that its tensors account for every byte of the file. Throws
/// `BadFormat` with the cause.
Header read_safetensors_header(const File& file);

/// All that comes before the data of a file: a multiple of 8 bytes. The tensors' offsets count from
/// its end. Throws `InvalidArgument` if it is above the limit.
std::string format_safetensors_header(const Header& header, bool keep_empty_metadata);

}  // namespace ferry::detail
