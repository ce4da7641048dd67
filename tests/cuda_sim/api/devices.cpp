#include <cstdio>

#include "cuda_sim/driver/call.hpp"

using namespace ferry::sim;

namespace {

std::size_t buffer_size(const char* buffer, int length) {
  require(buffer != nullptr && length > 0, "a buffer for the text");
  return static_cast<std::size_t>(length);
}

}  // namespace

CUresult cuInit(unsigned flags) {
  return serve({"cuInit", NeedsNoInit}, [&](Call& call) {
    require_flags(flags, 0);
    Driver& driver = call.driver;
    // This is not a violation, because the error is a forked child's only way to learn that another
    // library has already used CUDA.
    if (driver.phase == Driver::Phase::Forked) refuse(CUDA_ERROR_NOT_INITIALIZED);
    if (driver.phase == Driver::Phase::Initialized) return;
    if (driver.profile.init_result != CUDA_SUCCESS) refuse(driver.profile.init_result);

    for (const int slot : visible_devices(driver.profile)) {
      driver.contexts.push_back({static_cast<CUdevice>(driver.contexts.size()), slot});
    }
    if (driver.contexts.empty()) refuse(CUDA_ERROR_NO_DEVICE);
    driver.phase = Driver::Phase::Initialized;
    Process::shut_down_at_exit();
  });
}

CUresult cuDriverGetVersion(int* version) {
  return serve({"cuDriverGetVersion", NeedsNoInit},
               [&](Call& call) { required(version) = call.driver.profile.driver_version; });
}

CUresult cuDeviceGetCount(int* count) {
  return serve({"cuDeviceGetCount"}, [&](Call& call) {
    required(count) = static_cast<int>(call.driver.contexts.size());
  });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return serve({"cuDeviceGet"},
               [&](Call& call) { required(device) = call.device(ordinal).ordinal; });
}

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  return serve({"cuDeviceGetName"}, [&](Call& call) {
    std::snprintf(name, buffer_size(name, length), "Simulated GPU %d", call.device(device).slot);
  });
}

CUresult cuDeviceGetPCIBusId(char* id, int length, CUdevice device) {
  return serve({"cuDeviceGetPCIBusId"}, [&](Call& call) {
    const int bus = *call.driver.attribute(CU_DEVICE_ATTRIBUTE_PCI_BUS_ID, call.device(device));
    // The documentation does not fix the case of the hexadecimal digits, and sysfs accepts only
    // lower case.
    std::snprintf(id, buffer_size(id, length), "0000:%02X:00.0", static_cast<unsigned>(bus));
  });
}

CUresult cuDeviceTotalMem_v2(size_t* bytes, CUdevice device) {
  return serve({"cuDeviceTotalMem"}, [&](Call& call) {
    call.device(device);
    required(bytes) = call.driver.behaviour.device_memory;
  });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice device) {
  return serve({"cuDeviceGetAttribute"}, [&](Call& call) {
    const std::optional<int> known = call.driver.attribute(which, call.device(device));
    if (!known) refuse(CUDA_ERROR_INVALID_VALUE);
    required(value) = *known;
  });
}

CUresult cuDeviceCanAccessPeer(int* possible, CUdevice device, CUdevice peer) {
  return serve({"cuDeviceCanAccessPeer"}, [&](Call& call) {
    const bool distinct = &call.device(device) != &call.device(peer);
    required(possible) = distinct && call.driver.profile.peer_access ? 1 : 0;
  });
}
