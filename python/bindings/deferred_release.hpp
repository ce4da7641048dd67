#pragma once

#include <memory>

#include <ferry/buffer_view.hpp>

namespace ferry::python {

/// Memory on a CUDA device, and the lease that it is under, if any.
struct DeviceMemory {
  BufferView view;
  std::shared_ptr<const void> lease;
};

/// Keeps `memory` until the work that is now on another library's CUDA stream has run, without
/// blocking. The stream may have been destroyed, with that work still running.
void release_after_stream(void* native_stream, DeviceMemory memory);

}  // namespace ferry::python
