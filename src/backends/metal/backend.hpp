#pragma once

#include <memory>

#include <ferry/backend.hpp>

#include "backends/metal/objc.hpp"

namespace ferry::metal {

/// Opens an `MTLDevice`. The caller holds an autorelease pool.
std::unique_ptr<backend::Backend> make_backend(objc::Id device);

}  // namespace ferry::metal
