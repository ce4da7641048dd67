#pragma once

#include <memory>

#include <ferry/backend.hpp>

namespace ferry::metal {

inline constexpr const char* system_framework = "/System/Library/Frameworks/Metal.framework/Metal";

/// Makes the driver for Apple's GPUs. It loads `framework` when its devices are first asked for.
std::unique_ptr<backend::Driver> make_driver(const char* framework = system_framework);

}  // namespace ferry::metal
