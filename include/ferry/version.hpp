#pragma once

#include <string_view>

#pragma GCC visibility push(default)

namespace ferry {

/// Returns the library's version, such as "0.1.0".
[[nodiscard]] std::string_view version() noexcept;

}  // namespace ferry

#pragma GCC visibility pop
