#include "backends/cuda/cuda_driver.hpp"

#include <cstdlib>
#include <string_view>

#include "backends/cuda/backend.hpp"
#include "base/error.hpp"
#include "base/process.hpp"

namespace ferry::cuda {
namespace {

using detail::fail;

constexpr const char* after_fork =
    "CUDA was initialised before fork(), so the child cannot use it; start the child with exec or "
    "spawn";

const char* remedy_for(CUresult init_result) noexcept {
  switch (init_result) {
    case CUDA_ERROR_NO_DEVICE:
      return "NVIDIA's driver sees no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES";
    case CUDA_ERROR_NOT_INITIALIZED:
      return after_fork;
    case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
      return "NVIDIA's kernel module and libcuda differ in version; reboot after an update";
    case CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE:
      return "this GPU cannot use the cuda-compat libraries; take them off LD_LIBRARY_PATH";
    default:
      return "check that nvidia-smi works";
  }
}

bool allows_batches() {
  const char* const setting = std::getenv("FERRY_CUDA_BATCH");
  const std::string_view value = setting ? setting : "";
  if (value.empty() || value == "0" || value == "1") return value != "0";
  fail(ErrorCode::InvalidArgument, "FERRY_CUDA_BATCH is ", detail::quote(value),
       " but must be 0 or 1");
}

void initialise(System& system) {
  system.may_batch = allows_batches();
  const detail::ExitGate gate;
  if (const CUresult result = system.api.init.pointer(0); result != CUDA_SUCCESS) {
    fail(ErrorCode::NoDevice, "cuInit failed with ", describe(result), ": ", remedy_for(result));
  }
  detail::ExitGate::install();
  const CUresult result = system.api.device_count.pointer(&system.device_count);
  if (result != CUDA_SUCCESS) {
    fail(ErrorCode::NoDevice, "cuDeviceGetCount failed with ", describe(result));
  }
  if (system.device_count == 0) fail(ErrorCode::NoDevice, remedy_for(CUDA_ERROR_NO_DEVICE));
}

class Driver final : public backend::Driver {
 public:
  explicit Driver(Ptx ptx) noexcept : ptx_(ptx) {}

  int device_count() override { return system().device_count; }

  std::unique_ptr<backend::Backend> open(int index) override {
    System& initialised = system();
    const detail::ExitGate gate;
    return std::make_unique<Backend>(initialised, index);
  }

 private:
  System& system() {
    if (!system_) {
      auto fresh = std::make_unique<System>(ptx_);
      initialise(*fresh);
      system_ = std::move(fresh);
      fork_stamp_ = {};
    }
    if (fork_stamp_.inherited()) fail(ErrorCode::NoDevice, after_fork);
    return *system_;
  }

  Ptx ptx_;
  std::unique_ptr<System> system_;
  detail::ForkStamp fork_stamp_;  // The process in which `system_` was made.
};

}  // namespace

std::unique_ptr<backend::Driver> make_driver(Ptx ptx) { return std::make_unique<Driver>(ptx); }

}  // namespace ferry::cuda
