#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace ferry::detail {

/// Given the first bytes of a file, returns its text without a byte-order mark or leading blanks.
/// Empty if the bytes include a zero, and so are not text.
std::string_view opening_text(std::string_view start) noexcept;

/// Guesses from its first bytes what a file that is not a checkpoint is. Returns an error message
/// that names the kind of file and a remedy, or nothing if it is not recognised.
std::optional<std::string> recognise_other_format(std::string_view start);

}  // namespace ferry::detail
