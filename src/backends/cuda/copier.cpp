#include "backends/cuda/copier.hpp"

#include <algorithm>

#include "backends/cuda/addresses.hpp"
#include "backends/cuda/backend.hpp"
#include "base/checked.hpp"

namespace ferry::cuda {
namespace {

using backend::Region;
using backend::Run;
using detail::as_size;

/// The fewest runs that are worth a 2D copy. Fewer are added to the batch instead.
constexpr std::size_t shortest_rectangle = 8;

const Context& owner_of(Region region) noexcept {
  return static_cast<const Backend*>(region.owner)->context();
}

bool is_device_memory(Region region) noexcept {
  return region.allocation->location == MemoryLocation::Device;
}

/// Whether a batched copy can address the region. A batch accepts the host address of registered
/// memory only if the device uses the same address.
bool can_name_in_batch(const Context& context, Region region) noexcept {
  return context.properties().shares_registered_addresses || is_on_device(region) ||
         (is_mapped(region) && kernel_address(region) == copy_address(region));
}

backend::Row gap_between(const Run& run, const Run& next) noexcept {
  return {next.dst_offset - run.dst_offset, next.src_offset - run.src_offset};
}

/// Returns the longest prefix of runs that have one size and are evenly spaced.
std::span<const Run> leading_rectangle(std::span<const Run> runs) noexcept {
  if (runs.size() < 2) return runs;
  const backend::Row pitch = gap_between(runs[0], runs[1]);
  const auto last = std::ranges::adjacent_find(runs, [pitch](const Run& run, const Run& next) {
    const backend::Row gap = gap_between(run, next);
    return next.size != run.size || gap.dst_offset != pitch.dst_offset ||
           gap.src_offset != pitch.src_offset;
  });
  return last == runs.end() ? runs : std::span(runs.begin(), last + 1);
}

}  // namespace

Copier::Copier(const Context& context, CUstream stream, Region dst, Region src)
    : context_(context),
      api_(context.api()),
      stream_(stream),
      dst_(copy_address(dst)),
      src_(copy_address(src)),
      may_batch_(static_cast<const Backend*>(dst.owner)->may_batch() &&
                 can_name_in_batch(context, dst) && can_name_in_batch(context, src)) {
  if (dst.owner == src.owner || !is_device_memory(dst) || !is_device_memory(src)) return;
  dst_context_ = owner_of(dst).handle();
  src_context_ = owner_of(src).handle();
  context.connect(owner_of(&owner_of(dst) == &context ? src : dst));
}

void Copier::copy(const Run& run) const {
  const CUdeviceptr to = dst_ + as_size(run.dst_offset);
  const CUdeviceptr from = src_ + as_size(run.src_offset);
  if (dst_context_) {
    api_.copy_peer(to, dst_context_, from, src_context_, run.size, stream_);
  } else {
    api_.copy(to, from, run.size, stream_);
  }
}

void Copier::copy(std::span<const Run> runs) const {
  std::vector<Run> rest;
  while (!runs.empty()) {
    const std::span<const Run> alike = leading_rectangle(runs);
    if (!copy_as_rectangle(alike)) rest.insert(rest.end(), alike.begin(), alike.end());
    runs = runs.subspan(alike.size());
  }
  if (copy_as_batch(rest)) return;
  for (const Run& run : rest) copy(run);
}

bool Copier::copy_as_rectangle(std::span<const Run> runs) const {
  if (runs.size() < shortest_rectangle || dst_context_) return false;
  const auto [dst_pitch, src_pitch] = gap_between(runs[0], runs[1]);
  const auto fits = [&](std::int64_t pitch) {
    return pitch >= detail::as_signed(runs[0].size) &&
           as_size(pitch) <= context_.properties().largest_pitch;
  };
  if (!fits(dst_pitch) || !fits(src_pitch)) return false;

  CUDA_MEMCPY2D rectangle{.srcMemoryType = CU_MEMORYTYPE_UNIFIED,
                          .dstMemoryType = CU_MEMORYTYPE_UNIFIED};
  rectangle.dstDevice = dst_ + as_size(runs[0].dst_offset);
  rectangle.srcDevice = src_ + as_size(runs[0].src_offset);
  rectangle.dstPitch = as_size(dst_pitch);
  rectangle.srcPitch = as_size(src_pitch);
  rectangle.WidthInBytes = runs[0].size;
  rectangle.Height = runs.size();
  // For a copy within one device, the driver may refuse a pitch that `cuMemAllocPitch` did not
  // give.
  const CUresult result = api_.copy_2d.result(&rectangle, stream_);
  if (result != CUDA_ERROR_INVALID_VALUE) api_.copy_2d.check(result);
  return result == CUDA_SUCCESS;
}

bool Copier::copy_as_batch(std::span<const Run> runs) const {
  const bool offered = (api_.copy_batch_13 || api_.copy_batch_12) && stream_ != CU_STREAM_LEGACY;
  if (runs.size() < 2 || dst_context_ || !offered || !may_batch_) return false;

  std::vector<CUdeviceptr> to(runs.size());
  std::vector<CUdeviceptr> from(runs.size());
  std::vector<std::size_t> sizes(runs.size());
  for (std::size_t i = 0; i < runs.size(); ++i) {
    to[i] = dst_ + as_size(runs[i].dst_offset);
    from[i] = src_ + as_size(runs[i].src_offset);
    sizes[i] = runs[i].size;
  }
  CUmemcpyAttributes attributes{CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};
  std::size_t first = 0;
  if (api_.copy_batch_13) {
    api_.copy_batch_13(to.data(), from.data(), sizes.data(), runs.size(), &attributes, &first, 1,
                       stream_);
  } else {
    std::size_t failed_index = 0;
    api_.copy_batch_12(to.data(), from.data(), sizes.data(), runs.size(), &attributes, &first, 1,
                       &failed_index, stream_);
  }
  return true;
}

}  // namespace ferry::cuda
