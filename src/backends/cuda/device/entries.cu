// The kernels' entry points. This file is compiled once for each kernel, to PTX that the library
// carries as text.

#include "backends/cuda/device/bodies.hpp"

namespace ferry::cuda {
namespace {

struct GlobalMemory {
  template <class T>
  constexpr const T* reading(std::uint64_t address) const {
    return reinterpret_cast<const T*>(address);
  }
  template <class T>
  constexpr T* writing(std::uint64_t address) const {
    return reinterpret_cast<T*>(address);
  }
};

template <class Item>
__device__ __forceinline__ void enter(const ThreadMap& map, const Item& item) {
  GlobalMemory memory;
  run_thread(memory, blockIdx.x * blockDim.x + threadIdx.x, map, item);
}

}  // namespace

// Without __grid_constant__, each thread might copy the whole `ThreadMap` in order to index its
// arrays.
extern "C" {

#if defined(FERRY_KERNEL_move)
__global__ void ferry_move(const __grid_constant__ ThreadMap map, MoveItem item) {
  enter(map, item);
}
#elif defined(FERRY_KERNEL_fill)
__global__ void ferry_fill(const __grid_constant__ ThreadMap map, FillItem item) {
  enter(map, item);
}
#elif defined(FERRY_KERNEL_decode)
__global__ void ferry_decode(const __grid_constant__ ThreadMap map, DecodeItem item) {
  enter(map, item);
}
#else
__global__ void ferry_cast(const __grid_constant__ ThreadMap map, CastItem item) {
  enter(map, item);
}
#endif
}

}  // namespace ferry::cuda
