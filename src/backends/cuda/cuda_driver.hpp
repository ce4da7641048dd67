#pragma once

#include <memory>

#include <ferry/backend.hpp>

namespace ferry::cuda {

/// The PTX of the kernels in cuda/device. Each kernel is a module of its own, so that the driver
/// compiles only those that are used.
struct Ptx {
  const char* move = "";
  const char* fill = "";
  const char* cast = "";
  const char* decode = "";

  [[nodiscard]] bool empty() const noexcept { return *move == '\0'; }
};

/// Returns the PTX that was built into the library. It is empty in a build without nvcc.
Ptx embedded_ptx() noexcept;

/// Makes the driver for NVIDIA's GPUs. Nothing is loaded or initialised until the first device is
/// asked for, so a process may fork until then. The driver must outlive the devices that it opens.
std::unique_ptr<backend::Driver> make_driver(Ptx ptx = embedded_ptx());

}  // namespace ferry::cuda
