#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace ferry::detail {

/// The start of a text file, without a byte-order mark or blanks. Empty for any other file.
std::string_view opening_text(std::string_view start) noexcept;

/// What a file that is no checkpoint is, and what to do about it, told from its first bytes.
std::optional<std::string> recognise_other_format(std::string_view start);

}  // namespace ferry::detail
