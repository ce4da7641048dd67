#pragma once

#include <memory>

#include <ferry/backend.hpp>

namespace ferry::cuda {

/// The kernels of the folder device. Each is a module of its own, so that the driver compiles only
/// those that are used.
struct Ptx {
  const char* move = "";
  const char* fill = "";
  const char* cast = "";
  const char* decode = "";

  [[nodiscard]] bool empty() const noexcept { return *move == '\0'; }
};

/// Empty if the library was built without nvcc.
Ptx embedded_ptx() noexcept;

/// NVIDIA's GPUs. Nothing is loaded or initialised until the first device is asked for, so a
/// process may fork until then. The driver outlives the devices that it opens.
std::unique_ptr<backend::Driver> make_driver(Ptx ptx = embedded_ptx());

}  // namespace ferry::cuda
