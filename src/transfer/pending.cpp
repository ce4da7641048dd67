#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <utility>

#include <ferry/pending.hpp>

#include "base/checked.hpp"
#include "base/dtype.hpp"
#include "base/trace.hpp"
#include "kernels/kernels.hpp"
#include "runtime/address_map.hpp"
#include "runtime/host_access.hpp"
#include "runtime/internal.hpp"
#include "transfer/operand.hpp"

namespace ferry {

using namespace detail;

namespace {

std::vector<Event> conflicts(const BufferView& view, bool writes) {
  const Storage& storage = *Internal::storage(view);
  const ByteSet bytes = touched_bytes(view);
  std::vector<Event> events;
  if (declared_by_current_task(storage, bytes, writes)) return events;
  for (auto& operation : find_pending(storage, bytes, writes)) {
    events.push_back(Internal::make<Event>(std::move(operation)));
  }
  return events;
}

bool are_settled(Range addresses) {
  return std::ranges::all_of(listed_trackers(host_space, addresses), [](const TrackedRange& part) {
    const std::lock_guard lock(*part.tracker);
    return part.tracker->is_clear(part.addresses, true);
  });
}

using backend::Axis;

/// Returns the addresses from the lowest byte of one side of a copy to the highest. Empty if the
/// pointer is null, an axis is empty, or the range overflows.
Range addresses_of(const std::byte* first, DType dtype, std::span<const Axis> axes,
                   std::int64_t Axis::* stride) noexcept {
  const auto origin = reinterpret_cast<std::uintptr_t>(first);
  Range range{origin, origin + element_size(dtype)};
  for (const Axis& axis : axes) {
    std::uint64_t& edge = axis.*stride < 0 ? range.begin : range.end;
    std::int64_t reach = 0;
    if (axis.extent < 1 || __builtin_mul_overflow(axis.extent - 1, axis.*stride, &reach) ||
        __builtin_add_overflow(edge, reach, &edge)) {
      return {};
    }
  }
  return first != nullptr && std::in_range<std::int64_t>(range.size()) ? range : Range{};
}

/// Whether each stride of the destination steps over all the other axes whose strides are no
/// longer. If so, the destination cannot overlap itself.
bool has_nested_destination(const backend::StridedCopy& copy) noexcept {
  return std::ranges::all_of(copy.axes, [&](const Axis& axis) {
    if (axis.extent == 1) return true;
    std::int64_t inside = as_signed(element_size(copy.dst_dtype));
    for (const Axis& other : copy.axes) {
      if (&other == &axis || other.extent == 1) continue;
      const std::int64_t stride = std::abs(other.dst_stride);
      if (stride <= std::abs(axis.dst_stride)) inside += (other.extent - 1) * stride;
    }
    return std::abs(axis.dst_stride) >= inside;
  });
}

bool is_plain(const backend::StridedCopy& copy) noexcept {
  const std::int64_t width = as_signed(element_size(copy.dst_dtype));
  return copy.dst_dtype == copy.src_dtype && copy.axes.size() == 1 &&
         copy.axes[0].dst_stride == width && copy.axes[0].src_stride == width;
}

}  // namespace

std::vector<Event> pending_writes(const BufferView& view) { return conflicts(view, false); }

std::vector<Event> pending_accesses(const BufferView& view) { return conflicts(view, true); }

bool is_settled(std::span<const std::byte> memory) {
  if (memory.empty()) return true;
  const auto begin = reinterpret_cast<std::uintptr_t>(memory.data());
  return are_settled({begin, begin + memory.size()});
}

bool copy_if_settled(std::byte* dst, const std::byte* src, const backend::StridedCopy& copy) {
  if (!is_castable(copy.dst_dtype) || !is_castable(copy.src_dtype) || !copy.rows.empty() ||
      copy.axes.size() > Shape::max_rank || trace::is_on()) {
    return false;
  }
  const Range to = addresses_of(dst, copy.dst_dtype, copy.axes, &Axis::dst_stride);
  const Range from = addresses_of(src, copy.src_dtype, copy.axes, &Axis::src_stride);
  if (to.empty() || from.empty() || !(to & from).empty() || !has_nested_destination(copy) ||
      !are_settled(to) || !are_settled(from)) {
    return false;
  }
  if (is_plain(copy)) {
    kernels::copy_bytes(dst, src, to.size());
  } else {
    kernels::copy_strided(dst, src, copy);
  }
  return true;
}

}  // namespace ferry
