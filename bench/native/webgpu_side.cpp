// The library and hand-written WebGPU, moving the same bytes to and from the same buffer.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include <wgpu.h>

#include <ferry/ferry.hpp>
#include <ferry/webgpu.hpp>

#include "timing.hpp"

namespace {

enum class Method : std::uint8_t { Upload, Download, WriteBuffer, MappedLoop };

using Bytes = std::span<std::byte>;

/// A buffer on the WebGPU device, with each method of moving bytes to or from it.
class DeviceBuffer {
 public:
  /// Gives the same buffer on each call, until `size` changes.
  static DeviceBuffer& of_size(std::size_t size) {
    static std::unique_ptr<DeviceBuffer> kept;
    if (!kept || kept->buffer_.size() != size) kept = std::make_unique<DeviceBuffer>(size);
    return *kept;
  }

  explicit DeviceBuffer(std::size_t size)
      : buffer_(stream_.device(), {size, ferry::BufferUsage::StorageReadWrite}) {}

  void run(Method method, Bytes host, std::size_t chunk) {
    const auto wrapped = [&] { return ferry::BufferView::wrap(host.data(), host.size()); };
    switch (method) {
      case Method::Upload:
        return copy(buffer_, wrapped(), stream_).synchronize();
      case Method::Download:
        return copy(wrapped(), buffer_, stream_).synchronize();
      case Method::WriteBuffer:
        return write_buffer(host, chunk);
      case Method::MappedLoop:
        return read_back(host, chunk);
    }
  }

 private:
  static constexpr std::size_t depth = 4;
  using Slot = std::shared_ptr<WGPUBufferImpl>;

  void write_buffer(Bytes host, std::size_t chunk) const {
    for (std::size_t at = 0; at < host.size(); at += chunk) {
      wgpuQueueWriteBuffer(queue_.get(), native_, at, &host[at], chunk);
      wgpuQueueSubmit(queue_.get(), 0, nullptr);
    }
    wgpuDevicePoll(device_, /*wait=*/1, nullptr);
  }

  /// Copies one slot out while the device fills the others.
  void read_back(Bytes host, std::size_t chunk) {
    std::vector<Slot>& slots = rings_[chunk];
    const WGPUBufferDescriptor descriptor{
        .usage = WGPUBufferUsage_MapRead | WGPUBufferUsage_CopyDst, .size = chunk};
    while (slots.size() < depth) {
      slots.emplace_back(wgpuDeviceCreateBuffer(device_, &descriptor), wgpuBufferRelease);
    }
    std::array<WGPUSubmissionIndex, depth> submitted{};
    const std::size_t chunks = host.size() / chunk;
    for (std::size_t asked = 0, taken = 0; taken < chunks; ++taken) {
      for (; asked < std::min(chunks, taken + depth); ++asked) {
        submitted[asked % depth] = request(slots[asked % depth].get(), asked * chunk, chunk);
      }
      WGPUBuffer slot = slots[taken % depth].get();
      wgpuDevicePoll(device_, /*wait=*/1, &submitted[taken % depth]);
      std::memcpy(&host[taken * chunk], wgpuBufferGetConstMappedRange(slot, 0, chunk), chunk);
      wgpuBufferUnmap(slot);
    }
  }

  WGPUSubmissionIndex request(WGPUBuffer slot, std::size_t offset, std::size_t size) const {
    WGPUCommandEncoder encoder = wgpuDeviceCreateCommandEncoder(device_, nullptr);
    wgpuCommandEncoderCopyBufferToBuffer(encoder, native_, offset, slot, 0, size);
    WGPUCommandBuffer commands = wgpuCommandEncoderFinish(encoder, nullptr);
    const WGPUSubmissionIndex index = wgpuQueueSubmitForIndex(queue_.get(), 1, &commands);
    wgpuCommandBufferRelease(commands);
    wgpuCommandEncoderRelease(encoder);
    wgpuBufferMapAsync(slot, WGPUMapMode_Read, 0, size,
                       {nullptr, WGPUCallbackMode_AllowSpontaneous, [](auto...) {}});
    return index;
  }

  ferry::Stream stream_{ferry::Device::parse("webgpu")};
  ferry::Buffer buffer_;
  WGPUDevice device_ = ferry::webgpu::native_device(stream_.device());
  std::shared_ptr<WGPUQueueImpl> queue_{wgpuDeviceGetQueue(device_), wgpuQueueRelease};
  WGPUBuffer native_ =
      static_cast<WGPUBuffer>(buffer_.handle().get<ferry::BufferHandle::Kind::WebGpu>());
  std::map<std::size_t, std::vector<Slot>> rings_;  // By the size of their slots.
};

}  // namespace

extern "C" {

const char* describe_webgpu() {
  const char* description = nullptr;
  bench::time_calls(
      1, [&] { description = ferry::Device::parse("webgpu").info().description.c_str(); });
  return description;
}

/// The hand-written methods move `chunk` bytes at a time, which divides `size`.
double time_webgpu(std::int64_t repeats, Method method, std::byte* host, std::size_t size,
                   std::size_t chunk) {
  return bench::time_calls(repeats,
                           [&] { DeviceBuffer::of_size(size).run(method, {host, size}, chunk); });
}

}  // extern "C"
