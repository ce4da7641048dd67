#pragma once

#include <cstddef>

#include "base/function_ref.hpp"

namespace ferry::kernels {

/// Calls `body(member)` on every thread of the caller's OpenMP team, and returns true once all
/// have returned. The caller is member 0.
///
/// After a parallel region, such as one of PyTorch's operators, a team's threads spin on their
/// cores for up to 200 ms. Threads of ours would have to compete with them, so the team gets the
/// work.
///
/// It does nothing and returns false unless this is the main thread, its team has at most
/// `most_threads`, and that team is spinning now. Waking a team would mean waiting for its slowest
/// member. A new team is noticed within a few hundred calls, or a second after other busy threads
/// were taken for one.
bool run_on_openmp_team(std::size_t most_threads,
                        detail::FunctionRef<void(std::size_t)> body) noexcept;

}  // namespace ferry::kernels
