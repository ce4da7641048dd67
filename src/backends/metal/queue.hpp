#pragma once

#include <memory>

#include <ferry/backend.hpp>

#include "backends/metal/kernels.hpp"

namespace ferry::metal {

/// Makes a queue on a new `MTLCommandQueue`, or on the user's. Both throw `OutOfMemory` if Metal
/// refuses an object.
std::unique_ptr<backend::Queue> make_queue(Id device, const Kernels& kernels);
std::unique_ptr<backend::Queue> borrow_queue(Id device, const Kernels& kernels, Id command_queue);

}  // namespace ferry::metal
