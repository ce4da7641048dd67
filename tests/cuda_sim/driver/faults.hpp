#pragma once

#include <string_view>
#include <vector>

#include "cuda_sim/driver/abi.hpp"

namespace ferry::sim {

/// Whether an error leaves its context unusable for good.
bool is_sticky(CUresult error);

/// The injected errors, each with a count of the uses that remain before it is due.
struct FaultPlan {
  /// Counts one use of a function, and returns the error that is due, if any.
  CUresult next(std::string_view function);

  std::vector<Fault> faults;
};

}  // namespace ferry::sim
