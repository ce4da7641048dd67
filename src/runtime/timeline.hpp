#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include <ferry/backend.hpp>
#include <ferry/event.hpp>

#include "runtime/operation.hpp"

namespace ferry::detail {

/// The state behind a stream: a queue, and the last operation submitted, which the next operation
/// follows. A timeline owns no thread, and its operations may outlive it.
class Timeline {
 public:
  explicit Timeline(OpenDevice& device);
  /// Borrows the user's native stream.
  Timeline(OpenDevice& device, void* native_handle);

  [[nodiscard]] OpenDevice& device() const noexcept { return device_; }
  [[nodiscard]] std::uint64_t index() const noexcept { return index_; }
  [[nodiscard]] const std::shared_ptr<backend::Queue>& queue() const noexcept { return queue_; }

  /// Whether moves in host memory run on the thread that submits them, whatever their size.
  [[nodiscard]] bool is_synchronous() const noexcept { return synchronous_; }
  /// Call only before the timeline is shared.
  void make_synchronous() noexcept { synchronous_ = true; }

  /// Whether the device runs its queue asynchronously.
  [[nodiscard]] bool is_queued() const noexcept;

  /// Returns the lane for a barrier, which is an operation that only marks a point in the stream.
  [[nodiscard]] Lane barrier_lane() const noexcept {
    return is_queued() ? Lane::Queue : Lane::Instant;
  }

  /// Returns a barrier that has not been accepted yet.
  [[nodiscard]] std::shared_ptr<Operation> make_barrier() const;

  /// Whether the user may have put work of their own on the queue.
  [[nodiscard]] bool is_shared() const noexcept { return shared_; }

  /// Whether all work so far is known to be complete.
  [[nodiscard]] bool is_idle();

  /// Calls `work` if the stream is idle and has not failed, and accepts no other operation
  /// meanwhile. If `work` returns true, it counts as submitted and complete, and its event is
  /// returned. Otherwise the result is empty.
  std::optional<Event> try_while_idle(FunctionRef<bool()> work);

  /// Orders `operation` after the stream's earlier work, after all work that conflicts with it, and
  /// after `awaited`, whose failures it inherits. Returns the stream's previous operation. If this
  /// throws, nothing has changed; otherwise the caller must call `start`.
  std::shared_ptr<Operation> accept(const std::shared_ptr<Operation>& operation,
                                    std::span<const std::shared_ptr<Operation>> awaited = {},
                                    Link link = Link::Stream);
  /// Lets an accepted operation run. It may run on this thread, so the caller must hold no lock.
  Event start(std::shared_ptr<Operation> operation) const;

  Event submit(std::shared_ptr<Operation> operation) {
    accept(operation);
    return start(std::move(operation));
  }

  /// Orders the stream's later work after `awaited`, which may be on any devices, and makes that
  /// work inherit their failures. Returns the stream's previous operation.
  std::shared_ptr<Operation> wait_for(std::span<const std::shared_ptr<Operation>> awaited);
  /// Orders the stream's later work after `awaited`, without inheriting its failure.
  void order_after(Operation& awaited);
  /// Lets later work run even if earlier work on the stream has failed.
  void recover();

  /// Returns an operation that completes after all work so far.
  std::shared_ptr<Operation> record();

  /// Blocks until all work so far has been issued, and returns the native stream.
  void* share_native_handle();

 private:
  Timeline(OpenDevice& device, std::shared_ptr<backend::Queue> queue, bool borrowed);

  std::shared_ptr<Operation> append(const std::shared_ptr<Operation>& operation,
                                    std::span<const std::shared_ptr<Operation>> awaited, Link link);
  void check_not_inherited() const;

  OpenDevice& device_;
  const std::uint64_t index_;
  const std::shared_ptr<backend::Queue> queue_;
  const bool borrowed_;
  bool synchronous_ = false;
  const ForkStamp fork_stamp_;
  std::atomic<bool> shared_;

  SpinLock lock_;  // Guards `tail_`. Taken before any tracker's lock.
  std::shared_ptr<Operation> tail_;
};

}  // namespace ferry::detail
