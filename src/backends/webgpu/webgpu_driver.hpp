#pragma once

#include <memory>

#include <ferry/backend.hpp>

namespace ferry::webgpu {

/// Makes the WebGPU driver. Its devices are wgpu-native's adapters, and then the devices that users
/// have adopted. Nothing is loaded until the first is asked for, so a process may fork until then.
std::unique_ptr<backend::Driver> make_driver();

}  // namespace ferry::webgpu
