#include "cuda_sim/driver/call.hpp"

using namespace ferry::sim;

namespace {

Context& given_or_current(Call& call, CUcontext handle) {
  return handle ? call.context(handle) : call.current();
}

CUresult synchronize(Call& call, const Context& context) {
  call.check_captures(/*in_any_mode=*/true);
  ++call.driver.counters.device_synchronizations;
  const Frontier goal = call.scheduler.frontier(context);
  call.wait(goal, context);
  call.scheduler.observe(goal);
  CUresult result = CUDA_SUCCESS;
  for (const auto& [handle, stream] : call.scheduler.streams()) {
    if (stream->context != &context) continue;
    const CUresult failure = Scheduler::take_failure(*stream);
    if (result == CUDA_SUCCESS) result = failure;
  }
  return result;
}

}  // namespace

CUresult cuDevicePrimaryCtxRetain(CUcontext* handle, CUdevice device) {
  return serve({"cuDevicePrimaryCtxRetain"}, [&](Call& call) {
    Context& context = call.device(device);
    call.check_not_lost(context);
    if (call.driver.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, context) ==
        CU_COMPUTEMODE_PROHIBITED) {
      refuse(CUDA_ERROR_DEVICE_UNAVAILABLE);
    }
    required(handle) = context.handle;
    if (context.retains++ > 0) return;
    context.legacy_stream = call.scheduler.create(Stream::Kind::Legacy, context, 0).handle;
  });
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
  return serve({"cuDevicePrimaryCtxRelease", Releases}, [&](Call& call) {
    Context& context = call.device(device);
    if (context.retains == 0) {
      reject(Rule::Handle, CUDA_ERROR_INVALID_CONTEXT, "the context is not retained");
    }
    if (--context.retains == 0) call.driver.clear(context);
  });
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  return serve({"cuDevicePrimaryCtxGetState"}, [&](Call& call) {
    required(active) = call.device(device).retains > 0 ? 1 : 0;
    required(flags) = 0;
  });
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
  return serve({"cuCtxPushCurrent"},
               [&](Call& call) { call.thread.stack.push_back({&call.context(context), true}); });
}

CUresult cuCtxPopCurrent_v2(CUcontext* popped) {
  return serve({"cuCtxPopCurrent", Releases}, [&](Call& call) {
    auto& stack = call.thread.stack;
    if (stack.empty()) reject(Rule::Context, CUDA_ERROR_INVALID_CONTEXT, "nothing to pop");
    if (popped) *popped = stack.back().context->handle;
    stack.pop_back();
  });
}

CUresult cuCtxSetCurrent(CUcontext context) {
  return serve({"cuCtxSetCurrent"}, [&](Call& call) {
    auto& stack = call.thread.stack;
    if (!context) {
      if (!stack.empty()) stack.pop_back();
    } else if (stack.empty()) {
      stack.push_back({&call.context(context), false});
    } else {
      stack.back().context = &call.context(context);
    }
  });
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return serve({"cuCtxGetCurrent"}, [&](Call& call) {
    const auto& stack = call.thread.stack;
    required(context) = stack.empty() ? nullptr : stack.back().context->handle;
  });
}

CUresult cuCtxGetDevice(CUdevice* device) {
  return serve({"cuCtxGetDevice"}, [&](Call& call) { required(device) = call.current().ordinal; });
}

CUresult cuCtxGetDevice_v2(CUdevice* device, CUcontext context) {
  return serve({"cuCtxGetDevice", 0, 13000},
               [&](Call& call) { required(device) = given_or_current(call, context).ordinal; });
}

CUresult cuCtxSynchronize() {
  return serve({"cuCtxSynchronize", UnsafeInCapture},
               [&](Call& call) { return synchronize(call, call.current()); });
}

CUresult cuCtxSynchronize_v2(CUcontext context) {
  return serve({"cuCtxSynchronize", UnsafeInCapture, 13000},
               [&](Call& call) { return synchronize(call, given_or_current(call, context)); });
}

CUresult cuCtxEnablePeerAccess(CUcontext peer_handle, unsigned flags) {
  return serve({"cuCtxEnablePeerAccess", NeedsContext}, [&](Call& call) {
    require_flags(flags, 0);
    const Context& peer = call.context(peer_handle);
    if (&peer == &call.current()) {
      reject(Rule::Handle, CUDA_ERROR_INVALID_CONTEXT, "the peer is the current context");
    }
    if (!call.driver.profile.peer_access) return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
    const bool added = call.current().peers.insert(&peer).second;
    return added ? CUDA_SUCCESS : CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED;
  });
}

CUresult cuCtxDisablePeerAccess(CUcontext peer) {
  return serve({"cuCtxDisablePeerAccess", NeedsContext}, [&](Call& call) {
    const bool removed = call.current().peers.erase(&call.context(peer)) > 0;
    return removed ? CUDA_SUCCESS : CUDA_ERROR_PEER_ACCESS_NOT_ENABLED;
  });
}
