#pragma once

#include <memory>

#include <ferry/backend.hpp>

#include "backends/webgpu/buffers.hpp"
#include "backends/webgpu/clock.hpp"
#include "backends/webgpu/patcher.hpp"
#include "backends/webgpu/ring.hpp"

namespace ferry::webgpu {

/// What the streams of one device share.
struct DeviceResources {
  explicit DeviceResources(const Context& its_context);

  const Context& context;
  Buffers buffers;
  const Patcher patcher;
  Ring uploads;
  Ring downloads;
  const std::unique_ptr<DeviceClock> clock;  ///< Null where the clock is the host's.
};

/// Makes a stream's queue, which submits to the device's one `WGPUQueue`. `borrowed` is the user's
/// handle to that queue, or null.
std::unique_ptr<backend::Queue> make_queue(DeviceResources& resources,
                                           WGPUQueue borrowed = nullptr);

}  // namespace ferry::webgpu
