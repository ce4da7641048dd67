#pragma once

#include <cstddef>
#include <initializer_list>
#include <optional>
#include <string>

namespace ferry::detail {

/// Returns the value of the first of these variables that is set and not empty.
std::optional<std::string> environment_variable(std::initializer_list<const char*> names);

/// Returns a variable as a number, or nothing if it is unset or empty. Throws `InvalidArgument`
/// unless it is a whole number from `least` to `most`.
std::optional<std::size_t> environment_number(const char* name, std::size_t least,
                                              std::size_t most);

}  // namespace ferry::detail
