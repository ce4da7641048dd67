#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cuda_sim/driver/memory.hpp"
#include "cuda_sim/driver/operation.hpp"
#include "cuda_sim/kernel.hpp"

namespace ferry::sim {

std::optional<Kernel> find_kernel(const std::string& name);

/// A kernel that has been queued, as the work of an `Operation`.
struct Launch {
  Operation::Progress operator()(Operation& operation) const;

  Kernel kernel;
  std::vector<std::byte> parameters;
  Dim3 grid;
  Dim3 block;
  // Runs the threads last to first. Real threads have no order, so a kernel must work either way.
  bool backwards;
  const Memory* memory;
  const Context* context;
};

}  // namespace ferry::sim
