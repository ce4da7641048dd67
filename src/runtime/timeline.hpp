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

/// The state behind a stream: a queue, and the last operation submitted, which the next one
/// follows. It owns no thread, and its operations do not need it to stay alive.
class Timeline {
 public:
  explicit Timeline(OpenDevice& device);
  /// Over the user's native stream.
  Timeline(OpenDevice& device, void* native_handle);

  [[nodiscard]] OpenDevice& device() const noexcept { return device_; }
  [[nodiscard]] std::uint64_t index() const noexcept { return index_; }
  [[nodiscard]] const std::shared_ptr<backend::Queue>& queue() const noexcept { return queue_; }

  /// Whether moves in host memory run on the thread that submits them, whatever their size.
  [[nodiscard]] bool is_synchronous() const noexcept { return synchronous_; }
  /// Only before it is shared.
  void make_synchronous() noexcept { synchronous_ = true; }

  /// Whether the device works through its queue in its own time.
  [[nodiscard]] bool is_queued() const noexcept;

  /// The lane of an operation that only marks a point in the stream.
  [[nodiscard]] Lane barrier_lane() const noexcept {
    return is_queued() ? Lane::Queue : Lane::Instant;
  }

  /// Such an operation, which has yet to be accepted.
  [[nodiscard]] std::shared_ptr<Operation> make_barrier() const;

  /// Whether the user may have put work of their own on the queue.
  [[nodiscard]] bool is_shared() const noexcept { return shared_; }

  /// Whether all work so far is known to be complete.
  [[nodiscard]] bool is_idle();

  /// Calls `work` if all work so far has succeeded, and accepts nothing else meanwhile. If that
  /// returns true it counts as submitted and complete, and gets an event.
  std::optional<Event> try_while_idle(FunctionRef<bool()> work);

  /// Gives `operation` its place, after the stream's earlier work, after whatever conflicts with
  /// it, and after `awaited`, whose failure it shares. Returns the operation before it. If this
  /// throws, nothing has changed; otherwise `start` must follow.
  std::shared_ptr<Operation> accept(const std::shared_ptr<Operation>& operation,
                                    std::span<const std::shared_ptr<Operation>> awaited = {},
                                    Link link = Link::Stream);
  /// Lets it run. It may do so on this thread, so the caller holds no lock.
  Event start(std::shared_ptr<Operation> operation) const;

  Event submit(std::shared_ptr<Operation> operation) {
    accept(operation);
    return start(std::move(operation));
  }

  /// Orders later work after these operations, of any devices, and has it share their failure.
  /// Returns the last operation before them.
  std::shared_ptr<Operation> wait_for(std::span<const std::shared_ptr<Operation>> awaited);
  /// The same for one operation, whose failure later work does not share.
  void order_after(Operation& awaited);
  void recover();

  /// An operation that completes after all work so far.
  std::shared_ptr<Operation> record();

  /// The native stream, with all work so far on it.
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

  SpinLock lock_;  // Guards `tail_`. Taken before any tracker's.
  std::shared_ptr<Operation> tail_;
};

}  // namespace ferry::detail
