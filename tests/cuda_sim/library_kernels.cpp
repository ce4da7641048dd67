// The library's own kernels, compiled for the host from the source that nvcc compiles.

#include "backends/cuda/device/bodies.hpp"
#include "cuda_sim/kernel.hpp"

namespace ferry::sim {
namespace {

template <class Item>
void add(const char* name) {
  const auto body = [](KernelThread& thread, const std::byte* parameters) {
    // The map is used in place, because copying it for each thread would cost far more than the
    // thread's work.
    const auto& map = *reinterpret_cast<const cuda::ThreadMap*>(parameters);
    const auto& item = *reinterpret_cast<const Item*>(parameters + sizeof map);
    const unsigned index = thread.block_index.x * thread.block_dim.x + thread.thread_index.x;
    cuda::run_thread(thread, index, map, item);
  };
  add_kernel(name, Kernel{{sizeof(cuda::ThreadMap), sizeof(Item)}, body});
}

[[maybe_unused]] const bool added = []() noexcept {
  add<cuda::MoveItem>("ferry_move");
  add<cuda::FillItem>("ferry_fill");
  add<cuda::CastItem>("ferry_cast");
  add<cuda::DecodeItem>("ferry_decode");
  return true;
}();

}  // namespace
}  // namespace ferry::sim
