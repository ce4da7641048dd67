#include <array>
#include <span>

#include "cuda_sim/driver/call.hpp"

// Must follow cuda.h as the simulator includes it.
#include <cudaTypedefs.h>

using namespace ferry::sim;

namespace {

struct EntryPoint {
  std::string_view name;
  int version;
  void* address;
};

/// Compiles only if the function has exactly the type given.
template <class Pointer>
void* erase(Pointer function) {
  return reinterpret_cast<void*>(function);
}

#define ENTRY_AS(name, version, symbol) {#name, version, erase<PFN_##name##_v##version>(symbol)}
#define ENTRY(name, version) ENTRY_AS(name, version, name)
#define ENTRY_V2(name, version) ENTRY_AS(name, version, name##_v2)

/// The versions of one function are in rising order.
std::span<const EntryPoint> entry_points() {
  static const auto table = std::to_array<EntryPoint>({
      ENTRY(cuCtxDisablePeerAccess, 4000),
      ENTRY(cuCtxEnablePeerAccess, 4000),
      ENTRY(cuCtxGetCurrent, 4000),
      ENTRY(cuCtxGetDevice, 2000),
      ENTRY_V2(cuCtxGetDevice, 13000),
      ENTRY_V2(cuCtxPopCurrent, 4000),
      ENTRY_V2(cuCtxPushCurrent, 4000),
      ENTRY(cuCtxSetCurrent, 4000),
      ENTRY(cuCtxSynchronize, 2000),
      ENTRY_V2(cuCtxSynchronize, 13000),
      ENTRY(cuDeviceCanAccessPeer, 4000),
      ENTRY(cuDeviceGet, 2000),
      ENTRY(cuDeviceGetAttribute, 2000),
      ENTRY(cuDeviceGetCount, 2000),
      ENTRY(cuDeviceGetName, 2000),
      ENTRY(cuDeviceGetPCIBusId, 4010),
      ENTRY(cuDevicePrimaryCtxGetState, 7000),
      ENTRY_V2(cuDevicePrimaryCtxRelease, 11000),
      ENTRY(cuDevicePrimaryCtxRetain, 7000),
      ENTRY(cuDeviceTotalMem, 2000),
      ENTRY_V2(cuDeviceTotalMem, 3020),
      ENTRY(cuDriverGetVersion, 2020),
      ENTRY(cuEventCreate, 2000),
      ENTRY_V2(cuEventDestroy, 4000),
      ENTRY(cuEventElapsedTime, 2000),
      ENTRY_V2(cuEventElapsedTime, 12080),
      ENTRY(cuEventQuery, 2000),
      ENTRY(cuEventRecord, 2000),
      ENTRY(cuEventSynchronize, 2000),
      ENTRY(cuGetErrorName, 6000),
      ENTRY(cuGetErrorString, 6000),
      ENTRY(cuGetProcAddress, 11030),
      ENTRY_V2(cuGetProcAddress, 12000),
      ENTRY(cuGraphDestroy, 10000),
      ENTRY(cuInit, 2000),
      ENTRY(cuLaunchHostFunc, 10000),
      ENTRY(cuLaunchKernel, 4000),
      ENTRY(cuMemAlloc, 2000),
      ENTRY_V2(cuMemAlloc, 3020),
      ENTRY_V2(cuMemAllocHost, 3020),
      ENTRY(cuMemAllocManaged, 6000),
      ENTRY_V2(cuMemAllocPitch, 3020),
      ENTRY(cuMemFree, 2000),
      ENTRY_V2(cuMemFree, 3020),
      ENTRY(cuMemFreeHost, 2000),
      ENTRY_V2(cuMemGetAddressRange, 3020),
      ENTRY(cuMemGetInfo, 2000),
      ENTRY_V2(cuMemGetInfo, 3020),
      ENTRY(cuMemHostAlloc, 2020),
      ENTRY_V2(cuMemHostGetDevicePointer, 3020),
      ENTRY_V2(cuMemHostRegister, 6050),
      ENTRY(cuMemHostUnregister, 4000),
      ENTRY(cuMemPrefetchAsync, 8000),
      ENTRY_V2(cuMemPrefetchAsync, 12020),
      ENTRY(cuMemcpy, 4000),
      ENTRY_V2(cuMemcpy2DAsync, 3020),
      ENTRY(cuMemcpyAsync, 4000),
      ENTRY(cuMemcpyBatchAsync, 12080),
      ENTRY_V2(cuMemcpyBatchAsync, 13000),
      ENTRY_V2(cuMemcpyDtoD, 3020),
      ENTRY_V2(cuMemcpyDtoDAsync, 3020),
      ENTRY_V2(cuMemcpyDtoH, 3020),
      ENTRY(cuMemcpyDtoHAsync, 2000),
      ENTRY_V2(cuMemcpyDtoHAsync, 3020),
      ENTRY_V2(cuMemcpyHtoD, 3020),
      ENTRY(cuMemcpyHtoDAsync, 2000),
      ENTRY_V2(cuMemcpyHtoDAsync, 3020),
      ENTRY(cuMemcpyPeerAsync, 4000),
      ENTRY_V2(cuMemsetD16, 3020),
      ENTRY(cuMemsetD16Async, 3020),
      ENTRY_V2(cuMemsetD32, 3020),
      ENTRY(cuMemsetD32Async, 3020),
      ENTRY_V2(cuMemsetD8, 3020),
      ENTRY(cuMemsetD8Async, 3020),
      ENTRY(cuModuleGetFunction, 2000),
      ENTRY(cuModuleLoadData, 2000),
      ENTRY(cuModuleUnload, 2000),
      ENTRY(cuPointerGetAttribute, 4000),
      ENTRY(cuPointerGetAttributes, 7000),
      ENTRY(cuStreamAddCallback, 5000),
      ENTRY_V2(cuStreamBeginCapture, 10010),
      ENTRY(cuStreamCreate, 2000),
      ENTRY_V2(cuStreamDestroy, 4000),
      ENTRY(cuStreamEndCapture, 10000),
      ENTRY(cuStreamGetCtx, 9020),
      ENTRY_V2(cuStreamGetCtx, 12050),
      ENTRY(cuStreamGetFlags, 5050),
      ENTRY(cuStreamIsCapturing, 10000),
      ENTRY(cuStreamQuery, 2000),
      ENTRY(cuStreamSynchronize, 2000),
      ENTRY(cuStreamWaitEvent, 3020),
      ENTRY(cuThreadExchangeStreamCaptureMode, 10010),
  });
  return table;
}

CUdriverProcAddressQueryResult resolve(std::string_view name, int version, int driver_version,
                                       void*& address) {
  auto status = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  const EntryPoint* best = nullptr;
  for (const EntryPoint& candidate : entry_points()) {
    if (candidate.name != name || candidate.version > driver_version) continue;
    status = CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
    if (candidate.version <= version) best = &candidate;
  }
  address = best ? best->address : nullptr;
  if (!best) return status;

  // The simulator cannot see which signature the caller will use, but it can require the caller to
  // ask for the exact version of a typedef.
  if (best->version != version) {
    violation_log().add(Rule::Version, "cuGetProcAddress",
                        text(name, " is asked for at ", version,
                             ", which is no typedef's version; "
                             "the nearest is ",
                             best->version));
  }
  return CU_GET_PROC_ADDRESS_SUCCESS;
}

}  // namespace

CUresult cuGetProcAddress_v2(const char* name, void** address, int version, cuuint64_t flags,
                             CUdriverProcAddressQueryResult* status) {
  return serve({"cuGetProcAddress", NeedsNoInit}, [&](Call& call) {
    if (flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) {
      reject(Rule::Unsimulated, CUDA_ERROR_NOT_SUPPORTED, "per-thread versions of functions");
    }
    require(flags <= CU_GET_PROC_ADDRESS_LEGACY_STREAM, "known flags");
    const int driver_version = call.driver.profile.driver_version;
    if (version > driver_version) refuse(CUDA_ERROR_INVALID_VALUE);
    const auto found = resolve(&required(name), version, driver_version, required(address));
    if (status) *status = found;
  });
}

CUresult cuGetProcAddress(const char* name, void** address, int version, cuuint64_t flags) {
  return cuGetProcAddress_v2(name, address, version, flags, nullptr);
}
