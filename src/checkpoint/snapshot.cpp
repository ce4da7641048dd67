#include "checkpoint/snapshot.hpp"

#include <map>
#include <mutex>
#include <vector>

#include "base/system.hpp"
#include "runtime/internal.hpp"
#include "runtime/open_device.hpp"
#include "runtime/registry.hpp"
#include "runtime/storage.hpp"
#include "runtime/timeline.hpp"
#include "transfer/operand.hpp"
#include "transfer/plan.hpp"

namespace ferry::detail {
namespace {

/// The device that copies the tensor to the host.
OpenDevice& copier_of(const BufferView& tensor) {
  const Storage& storage = *Internal::storage(tensor);
  return storage.host_resident() ? host_device() : storage.device();
}

/// The snapshots that are allocated but not yet filled. The operating system does not count their
/// memory as used until it is written.
class UnfilledSnapshots {
 public:
  static UnfilledSnapshots& instance() {
    static constinit ProcessLocal<UnfilledSnapshots> unfilled;
    return unfilled.get();
  }

  void add(std::shared_ptr<Operation> capture, std::size_t bytes) {
    const std::lock_guard lock(mutex_);
    entries_.emplace_back(std::move(capture), bytes);
  }

  std::size_t bytes() {
    const std::lock_guard lock(mutex_);
    std::erase_if(entries_, [](const auto& entry) { return entry.first->is_complete(); });
    std::size_t total = 0;
    for (const auto& [capture, size] : entries_) total += size;
    return total;
  }

 private:
  std::mutex mutex_;  // Guards `entries_`.
  std::vector<std::pair<std::shared_ptr<Operation>, std::size_t>> entries_;
};

/// Compares with the free memory. The operating system overcommits, so a successful allocation
/// would not prove that there is room.
bool has_room_for(const NamedViews& tensors) {
  std::map<OpenDevice*, std::size_t> bytes;
  for (const auto& [name, tensor] : tensors) {
    bytes[&copier_of(tensor)] += byte_size(layout_of("save", tensor).shape, *tensor.dtype());
  }
  std::size_t needed = UnfilledSnapshots::instance().bytes();
  for (const auto& [device, size] : bytes) {
    const auto& transfer = device->description().transfer;
    const MemoryStats pool = transfer ? device->pool(transfer->location).stats()
                                      : host_device().pool(MemoryLocation::Device).stats();
    needed += size - std::min(size, pool.cached_bytes);
  }
  return needed <= available_memory() / 4 * 3;
}

std::shared_ptr<Storage> allocate_copy(OpenDevice& copier, std::size_t size) {
  if (const auto& transfer = copier.description().transfer) {
    const auto descriptor =
        BufferDescriptor(size, Storage::any_usage).with_location(transfer->location);
    try {
      return Storage::allocate(copier, descriptor);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::OutOfMemory) throw;
    }
  }
  return Storage::allocate(host_device(), size);
}

}  // namespace

std::optional<Snapshot> Snapshot::try_allocate(const NamedViews& tensors) {
  if (!has_room_for(tensors)) return std::nullopt;
  Snapshot snapshot;
  try {
    for (const auto& [name, tensor] : tensors) {
      const Shape shape = layout_of("save", tensor).shape;
      const auto copy = allocate_copy(copier_of(tensor), byte_size(shape, *tensor.dtype()));
      snapshot.copies_.emplace_back(name, view_of(copy, *tensor.dtype(), shape));
    }
  } catch (const Error& error) {
    if (error.code() != ErrorCode::OutOfMemory) throw;
    return std::nullopt;
  }
  return snapshot;
}

std::shared_ptr<Operation> Snapshot::capture(const NamedViews& tensors,
                                             const std::shared_ptr<Operation>& earlier) const {
  std::map<OpenDevice*, std::vector<std::size_t>> by_copier;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    by_copier[&copier_of(tensors[i].second)].push_back(i);
  }
  std::vector<std::shared_ptr<Operation>> parts{earlier};
  for (const auto& [device, indices] : by_copier) {
    Plan plan(*device);
    for (const std::size_t i : indices) {
      std::optional<Move> move = copy_move("save", copies_[i].second, tensors[i].second);
      if (move) plan.add(std::move(*move));
    }
    Timeline timeline(*device);
    const auto& transfer = parts.emplace_back(make_transfer(timeline, std::move(plan)));
    for (const std::size_t i : indices) {
      transfer->declare(read_access("save", "source", tensors[i].second));
      transfer->declare(overwrite_access(copies_[i].second));
    }
    timeline.accept(transfer, {&earlier, 1});
    timeline.start(transfer);
  }
  std::shared_ptr<Operation> full = Operation::join(&host_device(), parts);
  std::size_t bytes = 0;
  for (const auto& [name, copy] : copies_) bytes += copy.size();
  UnfilledSnapshots::instance().add(full, bytes);
  return full;
}

}  // namespace ferry::detail
