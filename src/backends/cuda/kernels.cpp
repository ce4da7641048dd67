#include "backends/cuda/kernels.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "backends/cuda/addresses.hpp"
#include "backends/cuda/device/decoding.hpp"
#include "backends/cuda/device/elements.hpp"
#include "backends/cuda/iteration_space.hpp"
#include "base/checked.hpp"
#include "base/dtype.hpp"

namespace ferry::cuda {
namespace {

using backend::Region;
using backend::StridedCopy;
using detail::as_signed;
using detail::as_size;

constexpr unsigned threads_per_block = 256;
constexpr int least_compute_capability = 75;  // What the PTX is compiled for.

/// For runs of at least this size, the copy engines cross the link as fast as a kernel would, and
/// leave the multiprocessors to the user.
constexpr std::size_t shortest_engine_run = 28 * detail::KiB;

/// Returns how many parts of `size` bytes a thread could take at once, the largest count first.
std::span<const std::int64_t> lane_counts(std::size_t size) noexcept {
  static constexpr std::array<std::int64_t, 5> of_bytes{widest_access, 8, 4, 2, 1};
  return std::span(of_bytes).subspan(as_size(std::countr_zero(size)));
}

IterationSpace::Sizes sizes_of(const StridedCopy& copy) noexcept {
  return {as_signed(detail::element_size(copy.dst_dtype)),
          as_signed(detail::element_size(copy.src_dtype))};
}

IterationSpace space_of(Region dst, Region src, const StridedCopy& copy) {
  return {{kernel_address(dst), kernel_address(src)},
          copy.axes,
          copy.rows,
          sizes_of(copy),
          address_of(copy.row_table)};
}

bool can_cast(DType dtype) noexcept {
  return CastElements::select(dtype, [](auto /*element*/) {});
}

bool can_read(const backend::QuantizedRows& rows) noexcept {
  const auto is_term = [](DType dtype) {
    return TermElements::select(dtype, [](auto /*term*/) {});
  };
  if (rows.codes != backend::QuantizedRows::Codes::GgufBlocks) {
    return is_term(rows.scales.dtype) &&
           (rows.codes == backend::QuantizedRows::Codes::E2M1 || is_term(rows.code_dtype));
  }
  bool is_described = false;
  gguf::for_each_type([&]<class Type>(Type) { is_described |= Type::id == rows.gguf_type; });
  return is_described;
}

FillItem repeat(std::span<const std::byte> part, std::int64_t lanes) noexcept {
  std::array<std::byte, widest_access> bytes{};
  for (std::size_t i = 0; i < bytes.size(); ++i) bytes[i] = part[i % part.size()];
  return {part.size() * as_size(lanes), std::bit_cast<decltype(FillItem::pattern)>(bytes)};
}

}  // namespace

Kernels::Kernels(const Context& context, Ptx ptx)
    : context_(context),
      move_(context, ptx.move, "ferry_move"),
      fill_(context, ptx.fill, "ferry_fill"),
      cast_(context, ptx.cast, "ferry_cast"),
      decode_(context, ptx.decode, "ferry_decode") {
  if (ptx.empty()) {
    problem_ = "the library was built without nvcc";
  } else if (context.properties().compute_capability < least_compute_capability) {
    problem_ = "they need compute capability 7.5";
  }
}

void Kernels::load_all() const {
  const auto refuse = [this](const auto& reason) {
    detail::fail(ErrorCode::Unsupported, "prepare: cuda:", context_.ordinal(),
                 " has no kernels: ", reason);
  };
  if (!problem_.empty()) refuse(problem_);
  for (const Module* kernel : {&move_, &fill_, &cast_, &decode_}) {
    try {
      kernel->check_loaded();
    } catch (const Error& error) {
      if (error.code() == ErrorCode::DeviceLost || error.code() == ErrorCode::OutOfMemory) throw;
      refuse(error.what());
    }
  }
}

bool Kernels::should_copy(Region dst, Region src, const StridedCopy& copy) const {
  if (!is_mapped(dst) || !is_mapped(src)) return false;
  if (copy.dst_dtype != copy.src_dtype) {
    return can_cast(copy.dst_dtype) && can_cast(copy.src_dtype) &&
           space_of(dst, src, copy).is_aligned_to(sizes_of(copy)) && has(cast_);
  }
  if (is_on_device(dst) && is_on_device(src)) return has(move_);
  const std::size_t run = as_size(space_of(dst, src, copy).run_length());
  return run * detail::element_size(copy.dst_dtype) < shortest_engine_run && has(move_);
}

bool Kernels::can_decode(Region dst, const backend::QuantizedRows& rows,
                         const StridedCopy& copy) const {
  return is_mapped(dst) && can_read(rows) &&
         DecodedElements::select(copy.dst_dtype, [](auto /*element*/) {}) &&
         IterationSpace({kernel_address(dst), 0}, copy.axes, {}, sizes_of(copy))
             .is_aligned_to(sizes_of(copy)) &&
         has(decode_);
}

void Kernels::fill(CUstream stream, Region dst, std::span<const backend::Axis> axes,
                   std::span<const std::byte> element) const {
  const auto space_at = [&](std::size_t offset, std::size_t size) {
    return IterationSpace({kernel_address(dst) + offset, 0}, axes, {}, {as_signed(size), 0});
  };
  // A misaligned element is written in parts that are aligned.
  std::size_t size = element.size();
  while (!space_at(0, size).is_aligned_to({as_signed(size), 0})) size /= 2;

  for (std::size_t offset = 0; offset < element.size(); offset += size) {
    space_at(offset, size)
        .for_each_launch(lane_counts(size), [&](const ThreadMap& map, auto lanes) {
          launch(fill_, stream, map, repeat(element.subspan(offset, size), lanes));
        });
  }
}

void Kernels::copy(CUstream stream, Region dst, Region src, const StridedCopy& copy) const {
  const IterationSpace elements = space_of(dst, src, copy);
  if (copy.dst_dtype == copy.src_dtype) {
    const IterationSpace bytes = elements.divided(sizes_of(copy).dst_offset);
    bytes.for_each_launch(lane_counts(1), [&](const ThreadMap& map, std::int64_t lanes) {
      launch(move_, stream, map, MoveItem{static_cast<std::uint32_t>(lanes)});
    });
  } else {
    constexpr std::array<std::int64_t, 2> cast_lanes{CastItem::most_lanes, 1};
    elements.for_each_launch(cast_lanes, [&](const ThreadMap& map, std::int64_t lanes) {
      launch(cast_, stream, map, CastItem{copy.dst_dtype, copy.src_dtype, lanes == 1});
    });
  }
}

void Kernels::decode(CUstream stream, Region dst, Region src, const backend::QuantizedRows& rows,
                     std::size_t origin, const StridedCopy& copy) const {
  const DecodeItem item{kernel_address(src),
                        rows,
                        Divisor(rows.columns),
                        Divisor(std::max(rows.scales.block_rows, 1U)),
                        Divisor(std::max(rows.scales.block_columns, 1U)),
                        copy.dst_dtype};
  constexpr std::array<std::int64_t, 1> one_each{1};
  IterationSpace({kernel_address(dst), origin}, copy.axes, {}, sizes_of(copy))
      .for_each_launch(one_each, [&](const ThreadMap& map, std::int64_t /*lanes*/) {
        launch(decode_, stream, map, item);
      });
}

template <class Item>
void Kernels::launch(const Module& kernel, CUstream stream, const ThreadMap& map,
                     const Item& item) const {
  std::array<void*, 2> parameters{const_cast<ThreadMap*>(&map), const_cast<Item*>(&item)};
  const unsigned blocks = (map.items - 1) / threads_per_block + 1;
  context_.api().launch_kernel(kernel.function(), blocks, 1, 1, threads_per_block, 1, 1, 0, stream,
                               parameters.data(), nullptr);
}

}  // namespace ferry::cuda
