#include "transfer/staging.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <deque>
#include <mutex>
#include <span>
#include <vector>

#include "base/dtype.hpp"
#include "base/thread_pool.hpp"
#include "kernels/kernels.hpp"
#include "runtime/open_device.hpp"
#include "runtime/registry.hpp"
#include "runtime/storage.hpp"

namespace ferry::detail {
namespace {

/// A smaller chunk would cross a fast link in less time than its driver calls take.
constexpr std::size_t smallest_slot = 1 * MiB;

/// Returns the device whose link one side has to cross, or null if the host can see that side.
OpenDevice* link_of(const Place& place) {
  return place.storage && !place.storage->host_visible() ? &place.storage->device() : nullptr;
}

/// Returns a chunk size that gives every thread's slots some work, if the move is long enough.
std::size_t slot_size_for(const Move& move) {
  const std::size_t bytes = move.widest_bytes();
  const std::size_t share = std::bit_ceil(bytes / (staging_thread_count() * slots_per_thread));
  return std::min(bytes, std::clamp(share, smallest_slot, staging_slot_size));
}

/// What the threads of one staged move share.
class StagedMove {
 public:
  StagedMove(const Move& move, Queues& queues)
      : from(link_of(move.src)),
        to(link_of(move.dst)),
        slot_size(slot_size_for(move)),
        queues_(queues) {
    move.for_each_chunk(slot_size, to != nullptr, from != nullptr,
                        [this](Move chunk) { chunks_.push_back(std::move(chunk)); });
  }

  [[nodiscard]] std::size_t chunk_count() const noexcept { return chunks_.size(); }

  /// Returns null once every chunk has been taken, or one has failed.
  Move* take_chunk() noexcept {
    const std::size_t index = next_++;
    return index < chunks_.size() ? &chunks_[index] : nullptr;
  }

  /// The lock is needed because a queue takes one thread at a time. The caller must have waited for
  /// `commands` already, so that nothing waits under the lock.
  void issue(Commands& commands, const Move& move, const Route& route) {
    const std::lock_guard lock(queues_mutex_);
    commands.issue(move, route, queues_);
  }

  void fail(Failure failure) noexcept {
    next_ = chunks_.size();
    if (!has_failed_.test_and_set()) failure_ = std::move(failure);
  }
  [[nodiscard]] const Failure& failure() const noexcept { return failure_; }

  OpenDevice* const from;
  OpenDevice* const to;
  const std::size_t slot_size;

 private:
  Queues& queues_;
  std::mutex queues_mutex_;
  std::vector<Move> chunks_;
  std::atomic<std::size_t> next_ = 0;
  std::atomic_flag has_failed_;
  Failure failure_;
};

/// One thread's slots. Each chunk is fetched from the source's device into a slot, rearranged by
/// the host into a second slot, and delivered to the destination's device. A side that the host can
/// see needs no slot.
class SlotRing {
 public:
  /// The slots are allocated now, so that the memory that a move needs does not depend on timing.
  explicit SlotRing(StagedMove& move) : move_(move) {
    for (Stage& stage : std::span(ring_).first(std::min(ring_.size(), move.chunk_count()))) {
      if (move.from) stage.incoming.memory = Storage::allocate_staging(*move.from, move.slot_size);
      if (move.to) stage.outgoing.memory = Storage::allocate_staging(*move.to, move.slot_size);
    }
  }

  void run() {
    const std::size_t fetch_ahead = move_.from ? slots_per_thread - 1 : 0;
    while (Move* chunk = move_.take_chunk()) {
      fetch(std::move(*chunk));
      if (fetched_ - delivered_ > fetch_ahead) deliver();
    }
    while (delivered_ < fetched_) deliver();
    for (Stage& stage : ring_) stage.outgoing.commands.wait();
  }

 private:
  struct Slot {
    std::shared_ptr<Storage> memory;
    Commands commands;  // Destroyed first, so it waits before `memory` is released.
  };

  struct Stage {
    Slot incoming;
    Slot outgoing;
    std::optional<Move> rest;  // What is left to do once the chunk has been fetched.
  };

  struct Crossing {
    SplitMove legs;
    Route route;  // The route of the near leg.
  };

  /// Plans how one side of a chunk crosses its link through a slot. The narrower dtype crosses if
  /// the device can do the cast.
  static Crossing cross(const Move& chunk, Side side, OpenDevice& device, const Slot& slot) {
    const DType own = chunk.place(side).dtype;
    const DType other = chunk.place(side == Side::Src ? Side::Dst : Side::Src).dtype;
    if (element_size(other) < element_size(own)) {
      SplitMove legs = split_move(chunk, side, *slot.memory, other);
      if (auto route = route_on(device, legs.near)) return {std::move(legs), std::move(*route)};
    }
    SplitMove legs = split_move(chunk, side, *slot.memory, own);
    Route route = route_on(device, legs.near).value();
    return {std::move(legs), std::move(route)};
  }

  void fetch(Move chunk) {
    Stage& stage = ring_[fetched_++ % slots_per_thread];
    if (move_.from) {
      auto [legs, route] = cross(chunk, Side::Src, *move_.from, stage.incoming);
      move_.issue(stage.incoming.commands, legs.near, route);
      chunk = std::move(legs.far);
    }
    stage.rest = std::move(chunk);
  }

  void deliver() {
    Stage& stage = ring_[delivered_++ % slots_per_thread];
    stage.incoming.commands.wait();
    if (!move_.to) return run_on_host(*stage.rest);

    stage.outgoing.commands.wait();
    const auto [legs, route] = cross(*stage.rest, Side::Dst, *move_.to, stage.outgoing);
    run_on_host(legs.far);
    move_.issue(stage.outgoing.commands, legs.near, route);
  }

  void run_on_host(const Move& move) {
    detail::run(move, route_on(host_device(), move).value(), host_queue_);
  }

  StagedMove& move_;
  Queues host_queue_;
  std::array<Stage, slots_per_thread> ring_;
  std::size_t fetched_ = 0;
  std::size_t delivered_ = 0;
};

}  // namespace

void stage(const Move& move, Queues& queues) {
  StagedMove staged(move, queues);
  const std::size_t threads = std::min(
      staging_thread_count(), (staged.chunk_count() + slots_per_thread - 1) / slots_per_thread);
  std::deque<SlotRing> rings;  // Their destructors wait for what is in flight.
  while (rings.size() < threads) rings.emplace_back(staged);
  ThreadPool::blocking().parallel_for(threads, threads, [&](std::size_t thread) {
    const kernels::SingleThreaded alone(threads > 1);
    if (Failure failure = attempt([&] { rings[thread].run(); })) staged.fail(std::move(failure));
  });
  throw_if(staged.failure());
}

std::shared_ptr<Storage> allocate_for_upload(OpenDevice& device, std::size_t size) {
  const Pool* staging = device.direct_staging();
  if (staging && size <= staging_slot_size &&
      staging->stats().active_bytes < staging_cache_size() / 2) {
    return Storage::allocate_staging(device, size);
  }
  return Storage::allocate(host_device(), size);
}

}  // namespace ferry::detail
