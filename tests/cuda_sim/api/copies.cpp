#include <utility>

#include "cuda_sim/driver/transfer.hpp"

using namespace ferry::sim;

namespace {

/// One end of a copy, as the caller named it.
struct End {
  Address address;
  Side side;
};

End host(const void* pointer) { return {address_of(pointer), Side::Host}; }
End device(CUdeviceptr address) { return {address, Side::Device}; }
End either(CUdeviceptr address) { return {address, Side::Either}; }

Span locate(const Call& call, const Stream& stream, End end, std::size_t size) {
  return call.driver.memory.locate(end.address, size, end.side, *stream.context);
}

CUresult copy(std::string_view name, End to, End from, size_t size, CUstream handle,
              CopyForm form = CopyForm::Async) {
  return serve({name, NeedsContext}, [&](Call& call) {
    const auto stream = call.usable_stream(handle);
    if (size == 0) return CUDA_SUCCESS;
    const Piece piece{locate(call, *stream, to, size), locate(call, *stream, from, size)};
    return submit_copy(call, *stream, {piece}, form);
  });
}

/// One end of a 2-D copy.
struct Plane {
  /// Checks the plane, and gives the range from its first byte to its last.
  Span extent(const Call& call, const Stream& stream, size_t width, size_t height) const {
    const auto most = *call.driver.attribute(CU_DEVICE_ATTRIBUTE_MAX_PITCH, *stream.context);
    require(x <= pitch && width <= pitch - x, "a pitch of at least the width plus the x offset");
    require(std::cmp_less_equal(pitch, most), "a pitch of at most MAX_PITCH");
    require(
        type == CU_MEMORYTYPE_HOST || type == CU_MEMORYTYPE_DEVICE || type == CU_MEMORYTYPE_UNIFIED,
        "host, device or unified memory");
    End end = type == CU_MEMORYTYPE_DEVICE ? device(address) : either(address);
    if (type == CU_MEMORYTYPE_HOST) end = host(pointer);
    end.address += checked_product(y, pitch) + x;
    return locate(call, stream, end, checked_product(height, pitch) - pitch + width);
  }

  CUmemorytype type;
  const void* pointer;
  CUdeviceptr address;
  size_t x;
  size_t y;
  size_t pitch;
};

void check_batch_attributes(const CUmemcpyAttributes* attributes, const size_t* firsts,
                            size_t attribute_count, size_t count) {
  require(attributes != nullptr && firsts != nullptr && attribute_count > 0, "attributes");
  for (size_t i = 0; i < attribute_count; ++i) {
    require(i == 0 ? firsts[i] == 0 : firsts[i] > firsts[i - 1], "indices that rise from 0");
    require(firsts[i] < count, "indices below the number of copies");
    require_flags(attributes[i].flags, CU_MEMCPY_FLAG_PREFER_OVERLAP_WITH_COMPUTE);
    const CUmemcpySrcAccessOrder order = attributes[i].srcAccessOrder;
    if (order == CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL ||
        order == CU_MEMCPY_SRC_ACCESS_ORDER_ANY) {
      reject(Rule::Unsimulated, CUDA_ERROR_NOT_SUPPORTED, "sources read out of stream order");
    }
    require(order == CU_MEMCPY_SRC_ACCESS_ORDER_STREAM, "a source access order");
  }
}

Span locate_in_batch(const Call& call, const Stream& stream, CUdeviceptr address, size_t size) {
  const Span span = locate(call, stream, either(address), size);
  const bool needs_device_address =
      span.is(MemoryKind::Registered) &&
      !call.driver.supports(CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM,
                            *stream.context);
  return needs_device_address ? locate(call, stream, device(address), size) : span;
}

CUresult copy_batch(int since, const CUdeviceptr* to, const CUdeviceptr* from, const size_t* sizes,
                    size_t count, const CUmemcpyAttributes* attributes, const size_t* firsts,
                    size_t attribute_count, size_t* failed_index, CUstream handle) {
  size_t unwanted = 0;
  size_t& culprit = failed_index ? *failed_index : unwanted;
  return serve({"cuMemcpyBatchAsync", NeedsContext, since}, [&](Call& call) {
    culprit = SIZE_MAX;
    const auto stream = call.usable_stream(handle);
    require(stream->kind != Stream::Kind::Legacy, "a stream other than the legacy one");
    require(to != nullptr && from != nullptr && sizes != nullptr && count > 0, "copies");
    check_batch_attributes(attributes, firsts, attribute_count, count);

    std::vector<Piece> pieces;
    for (culprit = 0; culprit < count; ++culprit) {
      require(sizes[culprit] > 0, "no empty copy");
      pieces.push_back({locate_in_batch(call, *stream, to[culprit], sizes[culprit]),
                        locate_in_batch(call, *stream, from[culprit], sizes[culprit])});
    }
    culprit = SIZE_MAX;
    return submit_copy(call, *stream, std::move(pieces), CopyForm::Async);
  });
}

}  // namespace

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  return copy("cuMemcpyAsync", either(to), either(from), size, stream);
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void* from, size_t size, CUstream stream) {
  return copy("cuMemcpyHtoDAsync", device(to), host(from), size, stream);
}

CUresult cuMemcpyDtoHAsync_v2(void* to, CUdeviceptr from, size_t size, CUstream stream) {
  return copy("cuMemcpyDtoHAsync", host(to), device(from), size, stream);
}

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  return copy("cuMemcpyDtoDAsync", device(to), device(from), size, stream);
}

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t size) {
  return copy("cuMemcpy", either(to), either(from), size, nullptr, CopyForm::Plain);
}

CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void* from, size_t size) {
  return copy("cuMemcpyHtoD", device(to), host(from), size, nullptr, CopyForm::Plain);
}

CUresult cuMemcpyDtoH_v2(void* to, CUdeviceptr from, size_t size) {
  return copy("cuMemcpyDtoH", host(to), device(from), size, nullptr, CopyForm::Plain);
}

CUresult cuMemcpyDtoD_v2(CUdeviceptr to, CUdeviceptr from, size_t size) {
  return copy("cuMemcpyDtoD", device(to), device(from), size, nullptr, CopyForm::Plain);
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                           CUcontext from_context, size_t size, CUstream handle) {
  return serve({"cuMemcpyPeerAsync", NeedsContext}, [&](Call& call) {
    const auto stream = call.usable_stream(handle);
    if (size == 0) return CUDA_SUCCESS;
    const auto owned = [&](CUdeviceptr address, CUcontext owner_handle) {
      const Context& owner = call.context(owner_handle);
      call.check_not_lost(owner);
      Span span = locate(call, *stream, device(address), size);
      require(!span.on_host() && span.allocation->context == &owner,
              "device memory of the context given with it");
      return span;
    };
    const Piece piece{owned(to, to_context), owned(from, from_context)};
    return submit_copy(call, *stream, {piece}, CopyForm::Async);
  });
}

CUresult cuMemcpy2DAsync_v2(const CUDA_MEMCPY2D* request, CUstream handle) {
  return serve({"cuMemcpy2DAsync", NeedsContext}, [&](Call& call) {
    const CUDA_MEMCPY2D& r = required(request);
    const auto stream = call.usable_stream(handle);
    const size_t width = r.WidthInBytes;
    if (width == 0 || r.Height == 0) return CUDA_SUCCESS;
    const Span to =
        Plane{r.dstMemoryType, r.dstHost, r.dstDevice, r.dstXInBytes, r.dstY, r.dstPitch}.extent(
            call, *stream, width, r.Height);
    const Span from =
        Plane{r.srcMemoryType, r.srcHost, r.srcDevice, r.srcXInBytes, r.srcY, r.srcPitch}.extent(
            call, *stream, width, r.Height);

    // Within a device, only pitches that cuMemAllocPitch would give are promised to work.
    const bool odd_pitch = r.dstPitch % pitch_alignment != 0 || r.srcPitch % pitch_alignment != 0;
    if (!to.on_host() && !from.on_host() && odd_pitch) refuse(CUDA_ERROR_INVALID_VALUE);

    std::vector<Piece> rows;
    rows.reserve(r.Height);
    for (size_t row = 0; row < r.Height; ++row) {
      rows.push_back({to.part(row * r.dstPitch, width), from.part(row * r.srcPitch, width)});
    }
    return submit_copy(call, *stream, std::move(rows), CopyForm::Async);
  });
}

CUresult cuMemcpyBatchAsync(CUdeviceptr* to, CUdeviceptr* from, size_t* sizes, size_t count,
                            CUmemcpyAttributes* attributes, size_t* firsts, size_t attribute_count,
                            size_t* failed_index, CUstream stream) {
  return copy_batch(12080, to, from, sizes, count, attributes, firsts, attribute_count,
                    failed_index, stream);
}

CUresult cuMemcpyBatchAsync_v2(CUdeviceptr* to, CUdeviceptr* from, size_t* sizes, size_t count,
                               CUmemcpyAttributes* attributes, size_t* firsts,
                               size_t attribute_count, CUstream stream) {
  return copy_batch(13000, to, from, sizes, count, attributes, firsts, attribute_count, nullptr,
                    stream);
}
