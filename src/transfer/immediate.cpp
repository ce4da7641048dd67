#include "transfer/immediate.hpp"

#include <algorithm>
#include <cstring>
#include <mutex>

#include "base/checked.hpp"
#include "base/layout.hpp"
#include "kernels/kernels.hpp"
#include "runtime/internal.hpp"
#include "runtime/registry.hpp"
#include "runtime/storage.hpp"
#include "runtime/timeline.hpp"
#include "transfer/operand.hpp"

namespace ferry::detail {
namespace {

/// The copy is made under spin locks, so it may take only a few microseconds.
constexpr std::size_t largest_plain_copy = 256 * KiB - 1;
constexpr std::size_t largest_other_copy = 16 * KiB;

bool are_alike(const BufferView& a, const BufferView& b) {
  const Layout* first = Internal::layout(a);
  const Layout* second = Internal::layout(b);
  return a.size() == b.size() && a.dtype() == b.dtype() &&
         (first == nullptr || second == nullptr || first->shape == second->shape) &&
         a.is_contiguous() && b.is_contiguous();
}

/// One side of the copy. `tracker` is null unless the memory qualifies for an immediate copy and a
/// single tracker covers it.
struct HostBytes {
  HostBytes(const BufferView& view, const OpenDevice& host, BufferUsage accepted) {
    const Storage& storage = *Internal::storage(view);
    // The copy is made under spin locks, so it must not wait for a disk.
    if (&storage.device() != &host || storage.lease_guard() || storage.is_file_backed() ||
        !storage.usage().intersects(accepted)) {
      return;
    }
    const Range range = range_of(view);
    data = storage.host() + range.begin;
    addresses = storage.addresses(range);
    storage.for_each_tracker(range, [&](Tracker& covering, Range share) {
      if (share == addresses) tracker = &covering;
    });
  }

  std::byte* data = nullptr;
  Range addresses;
  Tracker* tracker = nullptr;
};

/// Calls `work`, unless the stream or the bytes have pending or failed work.
template <class Work>
std::optional<Event> when_clear(Timeline& timeline, const HostBytes& to, const HostBytes& from,
                                Work work) {
  return timeline.try_while_idle([&] {
    const auto [first, second] = std::minmax(to.tracker, from.tracker, std::less());
    const std::lock_guard first_lock(*first);
    const auto second_lock =
        first == second ? std::unique_lock<Tracker>() : std::unique_lock(*second);
    if (!to.tracker->is_clear(to.addresses, true) ||
        !from.tracker->is_clear(from.addresses, false)) {
      return false;
    }
    work();
    return true;
  });
}

}  // namespace

std::optional<Event> copy_immediately(const char* operation, const BufferView& dst,
                                      const BufferView& src, Timeline& timeline) {
  const std::size_t size = std::max(dst.size(), src.size());
  const OpenDevice& device = timeline.device();
  if (dst.size() == 0 || size > largest_plain_copy || &device != &host_device() || trace::is_on()) {
    return std::nullopt;
  }
  const bool is_plain = are_alike(dst, src);
  if (!is_plain && size > largest_other_copy) return std::nullopt;
  const HostBytes to(dst, device, destination_usage);
  const HostBytes from(src, device, source_usage);
  if (!to.tracker || !from.tracker) return std::nullopt;
  if (is_plain)
    return when_clear(timeline, to, from, [&] { std::memmove(to.data, from.data, size); });

  const Layout* layout = Internal::layout(dst);
  if (!(to.addresses & from.addresses).empty() || (layout && overlaps_itself(*layout))) {
    return std::nullopt;
  }
  const Move move = copy_move(operation, dst, src).value();
  // A broadcast source can make the move larger than either view.
  if (move.widest_bytes() > largest_other_copy) return std::nullopt;
  return when_clear(timeline, to, from, [&] {
    kernels::copy_strided(move.dst.storage->host() + move.dst.offset,
                          move.src.storage->host() + move.src.offset, move.geometry());
  });
}

}  // namespace ferry::detail
