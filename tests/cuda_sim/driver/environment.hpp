#pragma once

#include <vector>

#include "cuda_sim/driver/abi.hpp"

namespace ferry::sim {

/// The settings that `FERRY_SIM_*` variables give.
struct Environment {
  Profile profile;
  Behaviour behaviour;
  std::vector<Fault> call_faults;
  std::vector<Fault> operation_faults;
  bool report_leaks = false;
  bool print_counters = false;
};

/// Reads the variables. An unknown variable or a bad value ends the process, so that a typo cannot
/// silently weaken a test.
Environment read_environment();

/// The places in the machine of the devices that are not hidden, in the order of their ordinals.
std::vector<int> visible_devices(const Profile& profile);

}  // namespace ferry::sim
