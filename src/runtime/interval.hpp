#pragma once

#include <ferry/timed_evaluation.hpp>

#include "base/function_ref.hpp"

namespace ferry::detail {

/// Calls `submit_work` between two timestamps on `timeline`.
TimedEvaluation time_work(Timeline& timeline, FunctionRef<void()> submit_work);

/// Returns a complete interval whose duration is zero.
TimedEvaluation empty_interval();

}  // namespace ferry::detail
