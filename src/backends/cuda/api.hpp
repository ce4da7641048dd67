#pragma once

#include <cuda.h>
#include <cudaTypedefs.h>

#include "backends/cuda/results.hpp"

namespace ferry::cuda {

/// One function of the driver, at the version of the typedef that it is called through.
template <class Pointer>
struct Function;

template <class... Args>
struct Function<CUresult (*)(Args...)> {
  const char* name;
  CUresult (*pointer)(Args...);

  /// False for a function that is newer than the driver.
  explicit operator bool() const noexcept { return pointer != nullptr; }

  /// Calls the function, and throws unless it succeeds.
  void operator()(Args... args) const { check(pointer(args...)); }

  /// Calls the function, and returns its result for the caller to handle. Throws only if the device
  /// is lost.
  [[nodiscard]] CUresult result(Args... args) const {
    const CUresult outcome = pointer(args...);
    if (outcome != CUDA_SUCCESS && is_sticky(outcome)) fail_call(name, outcome);
    return outcome;
  }

  /// Calls the function, and returns whether it succeeded. This is for clean-up, where nothing can
  /// be done about a failure.
  bool succeeds(Args... args) const noexcept { return pointer(args...) == CUDA_SUCCESS; }

  void check(CUresult outcome) const {
    if (outcome != CUDA_SUCCESS) fail_call(name, outcome);
  }
};

/// The driver's shared library. It is never closed.
class Library {
 public:
  /// Throws `NoDevice`, with the remedy, if it is missing or too old.
  Library();

  /// Throws `NoDevice` if a driver of this version should have the function and does not.
  template <class Pointer>
  Function<Pointer> find(const char* name, int version) const {
    return {name, reinterpret_cast<Pointer>(address_of(name, version))};
  }

 private:
  void* address_of(const char* name, int version) const;

  int version_ = 0;
  PFN_cuGetProcAddress_v12000 get_proc_address_ = nullptr;
};

// The version picks both the signature and the entry point, so that the two cannot disagree.
#define FERRY_FUNCTION(member, name, version)      \
  const Function<PFN_##name##_v##version> member = \
      library.find<PFN_##name##_v##version>(#name, version)

/// The driver's functions that the back end calls. Constructing this opens the library, but does
/// not call `cuInit`.
struct Api {
  const Library library;

  FERRY_FUNCTION(init, cuInit, 2000);
  FERRY_FUNCTION(device_count, cuDeviceGetCount, 2000);
  FERRY_FUNCTION(device_get, cuDeviceGet, 2000);
  FERRY_FUNCTION(device_name, cuDeviceGetName, 2000);
  FERRY_FUNCTION(device_attribute, cuDeviceGetAttribute, 2000);
  FERRY_FUNCTION(device_memory, cuDeviceTotalMem, 3020);
  FERRY_FUNCTION(device_pci_bus_id, cuDeviceGetPCIBusId, 4010);
  FERRY_FUNCTION(device_can_access_peer, cuDeviceCanAccessPeer, 4000);

  FERRY_FUNCTION(context_retain, cuDevicePrimaryCtxRetain, 7000);
  FERRY_FUNCTION(context_release, cuDevicePrimaryCtxRelease, 11000);
  FERRY_FUNCTION(context_push, cuCtxPushCurrent, 4000);
  FERRY_FUNCTION(context_pop, cuCtxPopCurrent, 4000);
  FERRY_FUNCTION(context_synchronize, cuCtxSynchronize, 2000);
  FERRY_FUNCTION(context_enable_peer, cuCtxEnablePeerAccess, 4000);
  FERRY_FUNCTION(exchange_capture_mode, cuThreadExchangeStreamCaptureMode, 10010);

  FERRY_FUNCTION(stream_create, cuStreamCreate, 2000);
  FERRY_FUNCTION(stream_destroy, cuStreamDestroy, 4000);
  FERRY_FUNCTION(stream_context, cuStreamGetCtx, 9020);
  FERRY_FUNCTION(stream_is_capturing, cuStreamIsCapturing, 10000);
  FERRY_FUNCTION(stream_synchronize, cuStreamSynchronize, 2000);
  FERRY_FUNCTION(stream_wait_event, cuStreamWaitEvent, 3020);

  FERRY_FUNCTION(event_create, cuEventCreate, 2000);
  FERRY_FUNCTION(event_destroy, cuEventDestroy, 4000);
  FERRY_FUNCTION(event_record, cuEventRecord, 2000);
  FERRY_FUNCTION(event_query, cuEventQuery, 2000);
  FERRY_FUNCTION(event_synchronize, cuEventSynchronize, 2000);
  FERRY_FUNCTION(event_elapsed_time, cuEventElapsedTime, 2000);

  FERRY_FUNCTION(memory_info, cuMemGetInfo, 3020);
  FERRY_FUNCTION(allocate, cuMemAlloc, 3020);
  FERRY_FUNCTION(allocate_managed, cuMemAllocManaged, 6000);
  FERRY_FUNCTION(free, cuMemFree, 3020);
  FERRY_FUNCTION(host_allocate, cuMemHostAlloc, 2020);
  FERRY_FUNCTION(host_free, cuMemFreeHost, 2000);
  FERRY_FUNCTION(host_register, cuMemHostRegister, 6050);
  FERRY_FUNCTION(host_unregister, cuMemHostUnregister, 4000);
  FERRY_FUNCTION(host_device_pointer, cuMemHostGetDevicePointer, 3020);
  FERRY_FUNCTION(pointer_attributes, cuPointerGetAttributes, 7000);

  FERRY_FUNCTION(copy, cuMemcpyAsync, 4000);
  FERRY_FUNCTION(copy_peer, cuMemcpyPeerAsync, 4000);
  FERRY_FUNCTION(copy_2d, cuMemcpy2DAsync, 3020);
  FERRY_FUNCTION(copy_batch_12, cuMemcpyBatchAsync, 12080);
  FERRY_FUNCTION(copy_batch_13, cuMemcpyBatchAsync, 13000);
  FERRY_FUNCTION(set_8, cuMemsetD8Async, 3020);
  FERRY_FUNCTION(set_16, cuMemsetD16Async, 3020);
  FERRY_FUNCTION(set_32, cuMemsetD32Async, 3020);

  FERRY_FUNCTION(module_load, cuModuleLoadData, 2000);
  FERRY_FUNCTION(module_unload, cuModuleUnload, 2000);
  FERRY_FUNCTION(module_function, cuModuleGetFunction, 2000);
  FERRY_FUNCTION(launch_kernel, cuLaunchKernel, 4000);
};

#undef FERRY_FUNCTION

}  // namespace ferry::cuda
