#pragma once

#include <cstddef>

#include "base/function_ref.hpp"

namespace ferry::kernels {

/// Calls `body(member)` on every thread of the caller's OpenMP team, and returns true once all have
/// returned. The caller is member 0.
///
/// After a parallel region, such as one of PyTorch's operators, a team's threads spin on their
/// cores for up to 200 ms. The copy workers would have to compete with them, so the team gets the
/// work instead.
///
/// This does nothing and returns false unless the caller is the main thread, its team has at most
/// `most_threads`, and that team is spinning now. Waking a team would mean waiting for its slowest
/// member. A new team is noticed within a few hundred calls. If other busy threads were mistaken
/// for a team, the next search is a second later.
bool run_on_openmp_team(std::size_t most_threads,
                        detail::FunctionRef<void(std::size_t)> body) noexcept;

}  // namespace ferry::kernels
