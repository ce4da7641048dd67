#include "cuda_sim/driver/transfer.hpp"

using namespace ferry::sim;

namespace {

/// Queues a fill. The functions without `Async` use this too, because they do not promise to wait
/// for a fill of device memory.
template <class Element>
CUresult fill(std::string_view name, CUdeviceptr address, Element value, size_t count,
              CUstream handle) {
  return serve({name, NeedsContext}, [&](Call& call) {
    const auto stream = call.usable_stream(handle);
    if (address % sizeof value != 0) {
      reject(Rule::Alignment, CUDA_ERROR_INVALID_VALUE,
             text(hex(address), " is not a multiple of ", sizeof value));
    }
    if (count == 0) return;
    const std::size_t size = checked_product(count, sizeof value);
    const Span span = call.driver.memory.locate_on(*stream->context, address, size);
    submit_fill(call, *stream, span, value, sizeof value);
  });
}

}  // namespace

CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char value, size_t count, CUstream stream) {
  return fill("cuMemsetD8Async", address, value, count, stream);
}

CUresult cuMemsetD8_v2(CUdeviceptr address, unsigned char value, size_t count) {
  return fill("cuMemsetD8", address, value, count, CU_STREAM_LEGACY);
}

CUresult cuMemsetD16Async(CUdeviceptr address, unsigned short value, size_t count,
                          CUstream stream) {
  return fill("cuMemsetD16Async", address, value, count, stream);
}

CUresult cuMemsetD16_v2(CUdeviceptr address, unsigned short value, size_t count) {
  return fill("cuMemsetD16", address, value, count, CU_STREAM_LEGACY);
}

CUresult cuMemsetD32Async(CUdeviceptr address, unsigned value, size_t count, CUstream stream) {
  return fill("cuMemsetD32Async", address, value, count, stream);
}

CUresult cuMemsetD32_v2(CUdeviceptr address, unsigned value, size_t count) {
  return fill("cuMemsetD32", address, value, count, CU_STREAM_LEGACY);
}
