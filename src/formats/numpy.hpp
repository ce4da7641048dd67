#pragma once

#include <span>
#include <string_view>

#include "formats/header.hpp"
#include "formats/zip.hpp"

namespace ferry::detail {

bool is_npy(std::string_view start) noexcept;

/// Reads the header of a .npy file, whose one tensor is named "array". Throws `BadFormat`.
Header read_npy_header(const File& file);

/// Reads the headers in a .npz file. Members that are not arrays of numbers are left out, with a
/// warning. Throws `BadFormat`.
Header read_npz_header(const File& archive, std::span<const ZipMember> members);

}  // namespace ferry::detail
