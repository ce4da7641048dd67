#pragma once

#include <cstddef>
#include <initializer_list>
#include <optional>
#include <string>

namespace ferry::detail {

/// The value of the first of these variables that is set and not empty.
std::optional<std::string> environment_variable(std::initializer_list<const char*> names);

/// Empty if the variable is unset or empty. Throws `InvalidArgument` if it is anything else but a
/// whole number within the bounds.
std::optional<std::size_t> environment_number(const char* name, std::size_t least,
                                              std::size_t most);

}  // namespace ferry::detail
