#pragma once

#include <ferry/device.hpp>

namespace example {

/// Returns a device whose memory is temporary files. The first call registers it, after which
/// `Device::parse("disk")` finds it too.
ferry::Device disk_device();

}  // namespace example
