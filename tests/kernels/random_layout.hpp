#pragma once

#include <cstdint>

#include "base/function_ref.hpp"
#include "kernels/layout_case.hpp"

namespace ferry::kernels {

/// A function that returns a number between its two arguments.
using Draw = detail::FunctionRef<std::int64_t(std::int64_t, std::int64_t)>;

/// Returns a random valid copy of any kind. Smaller numbers from `draw` give a simpler copy.
LayoutCase random_layout(Draw draw);

}  // namespace ferry::kernels
