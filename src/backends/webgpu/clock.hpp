#pragma once

#include <chrono>
#include <cstdint>
#include <memory>

#include "backends/webgpu/download.hpp"

namespace ferry::webgpu {

/// Reads the device's clock with timestamp queries.
class DeviceClock {
 public:
  /// Returns null if the device has no timestamp queries, or if they report zero. Blocks while it
  /// tries one.
  static std::unique_ptr<DeviceClock> open(const Context& context);

  explicit DeviceClock(const Context& context);

  /// Submits a query. Delivering the result sets `ticks`.
  [[nodiscard]] Readback stamp(std::uint64_t& ticks);

  [[nodiscard]] std::chrono::duration<double> between(std::uint64_t start,
                                                      std::uint64_t end) const noexcept;

 private:
  // Each submission writes the query and copies it out, so all can share one.
  Owned<WGPUQuerySet> query_{nullptr, nullptr};
  Owned<WGPUBuffer> resolved_{nullptr, nullptr};
  Ring ring_;
  std::chrono::duration<double, std::nano> tick_;
};

}  // namespace ferry::webgpu
