#include "backends/cuda/results.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"

namespace ferry::cuda {
namespace {

struct ResultInfo {
  CUresult result;
  const char* name;
  ErrorCode code;
};

#define FERRY_KNOWN(name, code) \
  ResultInfo { CUDA_ERROR_##name, "CUDA_ERROR_" #name, ErrorCode::code }

constexpr std::array known{
    FERRY_KNOWN(INVALID_VALUE, InvalidArgument),
    FERRY_KNOWN(INVALID_HANDLE, InvalidArgument),
    FERRY_KNOWN(OUT_OF_MEMORY, OutOfMemory),

    FERRY_KNOWN(NOT_SUPPORTED, Unsupported),
    FERRY_KNOWN(NOT_PERMITTED, Unsupported),
    FERRY_KNOWN(INVALID_PTX, Unsupported),
    FERRY_KNOWN(UNSUPPORTED_PTX_VERSION, Unsupported),
    FERRY_KNOWN(JIT_COMPILER_NOT_FOUND, Unsupported),
    FERRY_KNOWN(NO_BINARY_FOR_GPU, Unsupported),

    FERRY_KNOWN(NO_DEVICE, NoDevice),
    FERRY_KNOWN(INVALID_DEVICE, NoDevice),
    FERRY_KNOWN(DEVICE_UNAVAILABLE, NoDevice),
    FERRY_KNOWN(STUB_LIBRARY, NoDevice),
    FERRY_KNOWN(SYSTEM_NOT_READY, NoDevice),
    FERRY_KNOWN(SYSTEM_DRIVER_MISMATCH, NoDevice),
    FERRY_KNOWN(COMPAT_NOT_SUPPORTED_ON_DEVICE, NoDevice),

    FERRY_KNOWN(NOT_INITIALIZED, InvalidState),
    FERRY_KNOWN(INVALID_CONTEXT, InvalidState),
    FERRY_KNOWN(OPERATING_SYSTEM, InvalidState),
    FERRY_KNOWN(STREAM_CAPTURE_UNSUPPORTED, InvalidState),
    FERRY_KNOWN(STREAM_CAPTURE_IMPLICIT, InvalidState),
    FERRY_KNOWN(UNKNOWN, InvalidState),

    FERRY_KNOWN(DEINITIALIZED, DeviceLost),
    FERRY_KNOWN(CONTEXT_IS_DESTROYED, DeviceLost),
    FERRY_KNOWN(CONTAINED, DeviceLost),
    FERRY_KNOWN(ILLEGAL_ADDRESS, DeviceLost),
    FERRY_KNOWN(LAUNCH_TIMEOUT, DeviceLost),
    FERRY_KNOWN(ASSERT, DeviceLost),
    FERRY_KNOWN(HARDWARE_STACK_ERROR, DeviceLost),
    FERRY_KNOWN(ILLEGAL_INSTRUCTION, DeviceLost),
    FERRY_KNOWN(MISALIGNED_ADDRESS, DeviceLost),
    FERRY_KNOWN(INVALID_ADDRESS_SPACE, DeviceLost),
    FERRY_KNOWN(INVALID_PC, DeviceLost),
    FERRY_KNOWN(LAUNCH_FAILED, DeviceLost),
    FERRY_KNOWN(TENSOR_MEMORY_LEAK, DeviceLost),
    FERRY_KNOWN(MPS_CLIENT_TERMINATED, DeviceLost),
    FERRY_KNOWN(EXTERNAL_DEVICE, DeviceLost),
    // These two are not documented as sticky, but no byte can be trusted after them.
    FERRY_KNOWN(ECC_UNCORRECTABLE, DeviceLost),
    FERRY_KNOWN(NVLINK_UNCORRECTABLE, DeviceLost),
};

#undef FERRY_KNOWN

ResultInfo look_up(CUresult result) noexcept {
  const auto* found = std::ranges::find(known, result, &ResultInfo::result);
  return found != known.end() ? *found : ResultInfo{result, "CUDA error", ErrorCode::InvalidState};
}

}  // namespace

std::string describe(CUresult result) {
  return detail::concat(look_up(result).name, " (", static_cast<int>(result), ')');
}

bool is_sticky(CUresult result) noexcept { return look_up(result).code == ErrorCode::DeviceLost; }

void fail_call(const char* function, CUresult result) {
  detail::fail(look_up(result).code, function, " failed with ", describe(result),
               is_sticky(result) ? "; the device is lost to this process" : "");
}

}  // namespace ferry::cuda
