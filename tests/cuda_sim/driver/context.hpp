#pragma once

#include <map>
#include <set>
#include <vector>

#include "cuda_sim/driver/abi.hpp"

namespace ferry::sim {

/// A visible device and its primary context, the only kind that is simulated.
struct Context {
  CUdevice ordinal = 0;
  int slot = 0;  // The device's place in the machine, whichever others are hidden.
  CUcontext handle = new_handle<CUcontext>();
  int retains = 0;
  CUresult loss = CUDA_SUCCESS;  // The sticky error, once there is one.
  std::size_t used_bytes = 0;
  std::set<const Context*> peers;  // The contexts whose memory this context may use.
  CUstream legacy_stream = nullptr;
};

/// What the driver keeps for each thread.
struct ThreadState {
  struct Current {
    Context* context;
    bool pushed;  // True if the context was pushed. A context that was set needs no undoing.

    bool operator==(const Current&) const = default;
  };

  std::vector<Current> stack;
  CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  std::map<const Context*, CUstream> own_streams;
};

}  // namespace ferry::sim
