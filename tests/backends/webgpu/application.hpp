#pragma once

#include <memory>
#include <vector>

#include <wgpu.h>

#include <ferry/webgpu.hpp>

#include "support/support.hpp"

/// A program that links wgpu-native itself, and uses it beside the library.
namespace ferry::testing::webgpu {

struct Limits {
  std::uint64_t binding = 128 * MiB;
  std::uint64_t buffer = 256 * MiB;
};

/// A device of the program's own, with no timestamps. As by default, an error that no scope
/// catches aborts the process, unless it `tolerates_errors`.
struct OwnDevice {
  explicit OwnDevice(Limits limits = {}, bool tolerates_errors = false);
  OwnDevice(const OwnDevice&) = delete;
  OwnDevice& operator=(const OwnDevice&) = delete;
  ~OwnDevice();

  [[nodiscard]] Device adopt() const { return ferry::webgpu::adopt_device(adapter, device); }

  WGPUAdapter adapter;
  WGPUDevice device = nullptr;
};

/// Its death tests start afresh, in a process that has not yet used WebGPU.
class WebGpuProcess : public ::testing::Test {
 protected:
  WebGpuProcess() { GTEST_FLAG_SET(death_test_style, "threadsafe"); }
};

using OwnBuffer = std::shared_ptr<WGPUBufferImpl>;

OwnBuffer make_buffer(WGPUDevice device, std::size_t size, WGPUBufferUsage usage,
                      bool mapped = false);

WGPUBuffer native_buffer(const Buffer& buffer);

/// Writes whole words with `wgpuQueueWriteBuffer`, and submits nothing.
void write(void* queue, const BufferView& view, const Bytes& bytes);

/// Makes wgpu reject one later encoder that holds a copy, after `spared` more have passed.
void spoil_commands(int spared);

/// Makes wgpu list its first adapter once as each of these types. Call it before WebGPU is used.
void pretend_adapters(std::vector<WGPUAdapterType> types);

/// What the adapter that last gave a device was listed as.
WGPUAdapterType type_of_last_opened_adapter();

/// Makes every later timestamp zero, as on Apple's GPUs.
void zero_timestamps();

}  // namespace ferry::testing::webgpu
