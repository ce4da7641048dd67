#include "base/environment.hpp"

#include <cstdlib>

#include "base/error.hpp"

namespace ferry::detail {

std::optional<std::string> environment_variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (const char* value = std::getenv(name); value != nullptr && *value != '\0') return value;
  }
  return std::nullopt;
}

std::optional<std::size_t> environment_number(const char* name, std::size_t least,
                                              std::size_t most) {
  const std::optional<std::string> text = environment_variable({name});
  if (!text) return std::nullopt;
  const std::optional<std::size_t> number = whole_number(*text);
  if (number && *number >= least && *number <= most) return number;
  fail(ErrorCode::InvalidArgument, name, " is ", quote(*text), " but must be a whole number from ",
       least, " to ", most);
}

}  // namespace ferry::detail
