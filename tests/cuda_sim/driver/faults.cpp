#include "cuda_sim/driver/faults.hpp"

namespace ferry::sim {

bool is_sticky(CUresult error) {
  switch (error) {
    case CUDA_ERROR_CONTAINED:
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_INVALID_ADDRESS_SPACE:
    case CUDA_ERROR_INVALID_PC:
    case CUDA_ERROR_LAUNCH_FAILED:
    case CUDA_ERROR_TENSOR_MEMORY_LEAK:
    case CUDA_ERROR_MPS_CLIENT_TERMINATED:
    case CUDA_ERROR_EXTERNAL_DEVICE:
    // The documentation does not say whether these two are sticky, so they are assumed to be.
    case CUDA_ERROR_ECC_UNCORRECTABLE:
    case CUDA_ERROR_NVLINK_UNCORRECTABLE:
      return true;
    default:
      return false;
  }
}

CUresult FaultPlan::next(std::string_view function) {
  CUresult due = CUDA_SUCCESS;
  for (Fault& fault : faults) {
    if (!fault.function.empty() && fault.function != function) continue;
    if (fault.nth == 1) due = fault.error;
    if (fault.nth > (fault.persistent ? 1U : 0U)) --fault.nth;
  }
  return due;
}

}  // namespace ferry::sim
