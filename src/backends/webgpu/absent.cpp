// Stands in for the back end in a build without wgpu-native's headers.

#include <ferry/webgpu.hpp>

#include "backends/builtin.hpp"
#include "backends/webgpu/webgpu_driver.hpp"

namespace ferry::webgpu {
namespace {

constexpr const char* reason =
    "ferry was built without wgpu.h; install wgpu-native 29.0.1 or 27.0.4 with its headers (PyPI's "
    "wgpu==0.33.0 carries them), and build it again";

}  // namespace

std::unique_ptr<backend::Driver> make_driver() { return detail::make_missing_driver(reason); }

Device adopt_device(WGPUAdapterImpl* /*adapter*/, WGPUDeviceImpl* /*device*/) {
  throw Error(ErrorCode::NoDevice, reason);
}

WGPUDeviceImpl* native_device(const Device& /*device*/) {
  throw Error(ErrorCode::NoDevice, reason);
}

}  // namespace ferry::webgpu
