#pragma once

#include <memory>

#include <ferry/backend.hpp>

#include "backends/webgpu/buffers.hpp"
#include "backends/webgpu/clock.hpp"
#include "backends/webgpu/patcher.hpp"
#include "backends/webgpu/ring.hpp"

namespace ferry::webgpu {

/// What the streams of one device share.
struct Equipment {
  explicit Equipment(const Context& its_context);

  const Context& context;
  Buffers buffers;
  const Patcher patcher;
  Ring uploads;
  Ring downloads;
  const std::unique_ptr<DeviceClock> clock;  ///< Null where the clock is the host's.
};

/// A stream's share of the device's one queue. `borrowed` is the user's handle to that, or null.
std::unique_ptr<backend::Queue> make_queue(Equipment& equipment, WGPUQueue borrowed = nullptr);

}  // namespace ferry::webgpu
