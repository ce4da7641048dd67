// A kernel of your own works on one batch while the next is being uploaded.
//
// The program needs no events, because each launch declares what it reads and writes. The library
// delays a kernel until its batch has arrived, and a slot's next upload until that kernel is done.
//
//   nvcc -std=c++20 -Iinclude examples/cuda_overlap.cu build/src/libferry.a

#include <algorithm>
#include <array>
#include <cstddef>
#include <iostream>
#include <stdexcept>
#include <vector>

#include <cuda_runtime.h>

#include <ferry/ferry.hpp>

namespace {

constexpr int batches = 16;
constexpr unsigned batch_size = 1U << 22U;
constexpr unsigned threads_per_block = 256;

__global__ void accumulate(float* sums, const float* batch) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  sums[i] += batch[i];
}

struct Slot {
  explicit Slot(const ferry::Device& device)
      : host({batch_size}, ferry::DType::F32, ferry::HostTransferPolicy::Transfer, device),
        on_device(device, batch_size) {}

  ferry::HostTransferBuffer host;
  ferry::CudaBuffer<float> on_device;
};

std::vector<float> sum_batches(const ferry::Device& device) {
  const ferry::Stream upload(device);
  const ferry::Stream compute(device);
  const ferry::CudaBuffer<float> sums(device, batch_size);
  sums.fill_async(0, compute);

  std::array slots{Slot(device), Slot(device)};
  for (int batch = 1; batch <= batches; ++batch) {
    Slot& slot = slots[batch % slots.size()];
    // Waits only until this slot's last upload has left the host.
    std::ranges::fill(slot.host.as_writable_span<float>(), static_cast<float>(batch));
    ferry::copy(slot.on_device, slot.host, upload);

    compute.launch({slot.on_device, sums}, {sums}, [sums, input = slot.on_device](void* stream) {
      accumulate<<<batch_size / threads_per_block, threads_per_block, 0,
                   static_cast<cudaStream_t>(stream)>>>(sums.device_ptr(), input.device_ptr());
      if (const cudaError_t error = cudaGetLastError()) {
        throw std::runtime_error(cudaGetErrorString(error));
      }
    });
  }

  std::vector<float> result(batch_size);
  sums.copy_to_host(result);
  return result;
}

}  // namespace

int main() try {
  const std::vector<float> sums = sum_batches(ferry::Device::parse("cuda:0"));
  const auto right = std::ranges::count(sums, batches * (batches + 1) / 2);
  std::cout << right << " of " << sums.size() << " sums are right\n";
  return right == batch_size ? 0 : 1;
} catch (const ferry::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
