#pragma once

#include <cstddef>
#include <memory>

#include <ferry/conformance.hpp>
#include <ferry/ferry.hpp>

#include "backends/cuda/api.hpp"

/// Calls that an application makes to CUDA directly, beside the library. They work on any driver.
namespace ferry::testing::application {

const cuda::Api& api();

/// Makes a device's primary context current until it is dropped.
class CurrentContext {
 public:
  explicit CurrentContext(int ordinal);
  CurrentContext(const CurrentContext&) = delete;
  CurrentContext& operator=(const CurrentContext&) = delete;
  ~CurrentContext();

  [[nodiscard]] CUcontext handle() const { return handle_; }

 private:
  CUdevice device_ = 0;
  CUcontext handle_ = nullptr;
};

// The library must already have used `device`, because that keeps the device's context alive.
std::shared_ptr<void> new_stream(const Device& device, unsigned flags = CU_STREAM_NON_BLOCKING);
std::shared_ptr<void> new_device_memory(const Device& device, std::size_t size);
std::shared_ptr<void> new_managed_memory(const Device& device, std::size_t size);
std::shared_ptr<void> new_pinned_memory(const Device& device, std::size_t size);

void fill(void* stream, const BufferView& view, std::byte value);

/// The CUDA device that `FERRY_DEVICE` names, or the first, with the controls that any driver has.
conformance::Subject subject();

}  // namespace ferry::testing::application
