#pragma once

#include <ferry/buffer_view.hpp>

namespace ferry::python {

/// Keeps memory on a CUDA device until all the work that is now on that device has run, without
/// blocking. A pager waits for leased memory meanwhile, as it does for any work that uses it.
///
/// Synchronising the device invalidates a graph that is being captured, so use this only where the
/// consumer's stream may have been destroyed.
void release_after_device(const BufferView& view, bool is_leased);

}  // namespace ferry::python
