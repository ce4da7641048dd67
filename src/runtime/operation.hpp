#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include <ferry/backend.hpp>
#include <ferry/detail/fwd.hpp>
#include <ferry/detail/small_vector.hpp>

#include "base/byte_set.hpp"
#include "base/error.hpp"
#include "base/parking.hpp"
#include "base/process.hpp"
#include "base/thread_pool.hpp"
#include "runtime/trace_span.hpp"

namespace ferry::detail {

class OpenDevice;

/// Bytes that an operation reads or writes. The access keeps their storage alive.
struct Access {
  std::shared_ptr<Storage> storage;
  ByteSet bytes;
  bool writes;
};

/// How an operation depends on an earlier one.
enum class Link : std::uint8_t {
  Order,   ///< The operation only runs later.
  Event,   ///< The operation also fails if the earlier one does.
  Stream,  ///< As `Event`, and the earlier error replaces any other that was inherited.
};

/// Where an operation does its work.
enum class Lane : std::uint8_t {
  Instant,   ///< On whichever thread makes it ready, because there is almost no work.
  Compute,   ///< On a copy worker. The work never blocks.
  Blocking,  ///< On a thread of its own.
  Queue,     ///< On its stream's queue, to which `execute` only adds commands.
};

/// One unit of work, and the state behind its event. Operations form a graph in which each counts
/// its unfinished dependencies. The thread that brings a count to zero runs the operation or posts
/// it to a pool.
///
/// An operation *retires* once all its dependencies are complete: it does its work unless it has
/// inherited a failure, releases what it held, and only then completes. An operation in the `Queue`
/// lane is *issued* before that, as soon as the device can keep the remaining order by itself.
/// Retiring such an operation means waiting for its marker.
///
/// The base class does no work, and serves as a barrier.
class Operation : private Job {
 public:
  /// Makes an operation that is on no stream. `device` is what its event reports, and may be null.
  /// `lane` must not be `Queue`.
  explicit Operation(OpenDevice* device, Lane lane = Lane::Instant) noexcept;
  /// Makes an operation that will be submitted to `timeline`.
  Operation(const Timeline& timeline, Lane lane);

  /// Returns an operation that is already complete.
  static std::shared_ptr<Operation> completed(OpenDevice* device);

  /// Returns an operation on no stream that completes after all of `earlier`, and fails if any of
  /// them does.
  static std::shared_ptr<Operation> join(OpenDevice* device,
                                         std::span<const std::shared_ptr<Operation>> earlier);

  /// Returns the operation whose work this thread is doing, or null.
  static const Operation* current() noexcept;

  // These calls set an operation up, in the order in which they are listed. Once `follow` has been
  // called, `start` must be called too.

  /// Records bytes that the work uses. Throws `InvalidState` if their lease has ended or their
  /// device was inherited through `fork`.
  void declare(Access access);
  /// Removes the declared accesses for which `covered` returns true.
  void undeclare(FunctionRef<bool(const Access&)> covered);
  /// Lets the submitting thread do the work, if the operation has nothing to wait for.
  void allow_eager() noexcept { eager_ = true; }
  /// Starts the thread pool that the operation may need. Throws `OutOfMemory`.
  void prepare() const;
  /// Makes this operation wait for `earlier`.
  void follow(Operation& earlier, Link link);
  /// Calls `follow`, but makes the operation fail instead of throwing.
  void follow_or_fail(Operation& earlier, Link link) noexcept;
  /// Makes `self` follow the earlier work that conflicts with its declared accesses. If that cannot
  /// be done, `self` fails.
  static void order(const std::shared_ptr<Operation>& self) noexcept;
  /// Keeps the operation from retiring until `end_hold` is called.
  void hold() noexcept { ++until_retire_; }
  /// Lets the operation run once its dependencies allow. It keeps itself alive until it is
  /// complete.
  static void start(std::shared_ptr<Operation> self) noexcept;

  /// Ends a `hold`. The operation may then run on this thread.
  void end_hold() noexcept;
  /// Makes the operation fail instead of running. An earlier failure wins. Call before it runs.
  void skip(const Failure& failure) noexcept { inherit(failure, Link::Event); }

  [[nodiscard]] OpenDevice* device() const noexcept { return device_; }
  [[nodiscard]] Lane lane() const noexcept { return lane_; }
  [[nodiscard]] bool shares_stream_with(const Operation& other) const noexcept {
    return stream_ != 0 && stream_ == other.stream_;
  }
  [[nodiscard]] bool is_complete() const noexcept { return state_ == State::Complete; }
  /// Whether commands that are added to the operation's queue now would run after it.
  [[nodiscard]] bool is_issued() const noexcept { return state_ >= State::Issued; }
  /// Valid only once the operation is complete. Null means success.
  [[nodiscard]] const Failure& failure() const noexcept { return failure_; }
  /// Valid only while the operation is `current()`.
  [[nodiscard]] std::span<const Access> accesses() const noexcept { return accesses_; }
  /// Blocks until the commands already on the operation's queue have run, because in the `Queue`
  /// lane earlier work may only have been issued. Does nothing in other lanes. Call only while the
  /// operation is `current()`.
  void await_queue() const;
  [[nodiscard]] std::vector<const Operation*> successors() const;

  /// Throws `InvalidState` if the operation was in flight at a `fork`, and so will never complete
  /// in this process.
  void check_not_inherited() const;

  /// Blocks until the operation is complete or the deadline passes, and returns whether it is
  /// complete. Does not throw the operation's failure. Throws `InvalidState` if the wait could
  /// never end.
  bool wait(std::optional<Clock::time_point> deadline = std::nullopt) const {
    return wait_for_state(State::Complete, deadline);
  }
  /// Blocks until `is_issued()`.
  void wait_until_issued() const { wait_for_state(State::Issued, std::nullopt); }

  /// Calls `wait`, which must call `Operation::wait` or `wait_until_issued`. If the wait is
  /// refused, the operation cannot have begun, so it is withdrawn before the error is rethrown: it
  /// touches no memory, and by default leaves no failure marks.
  void withdraw_unless(FunctionRef<void()> wait);

 protected:
  /// Does the work, or in the `Queue` lane, enqueues it.
  virtual void execute() {}

  /// Releases what the work needed, whether it ran, failed or was skipped.
  virtual void release(const Failure& /*failure*/) noexcept {}

  /// Returns the operation's name in a trace, and adds its `details`. Called before `release`.
  virtual const char* describe(trace::Arguments& /*details*/) const { return "barrier"; }

  /// Whether, in the `Queue` lane, the operation waits for its queue even when it is skipped. That
  /// matters if the user has their own commands on the queue, which are never skipped.
  [[nodiscard]] virtual bool drains_queue() const noexcept { return false; }

  /// Whether the bytes that the operation would have written are marked as failed even if it is
  /// withdrawn. They must be if other work may already rely on the write.
  [[nodiscard]] virtual bool marks_if_withdrawn() const noexcept { return false; }

  /// Whether the operation's marker must record the time.
  [[nodiscard]] virtual bool is_timed() const noexcept { return false; }

  /// Valid only in the `Queue` lane, and only until `release` returns.
  [[nodiscard]] backend::Queue& queue() const noexcept { return *queued_->queue; }
  [[nodiscard]] std::shared_ptr<backend::Marker> marker() const noexcept {
    return queued_ ? queued_->marker : nullptr;
  }

 private:
  enum class State : std::uint8_t { Waiting, Issued, Complete };

  struct Edge {
    Operation* to;
    Link link;
    bool gates_issue;  // Whether this edge still counts in `to`'s `until_issue`.
  };

  /// The state that only the `Queue` lane needs.
  struct Queued {
    std::shared_ptr<backend::Queue> queue;
    std::atomic<std::size_t> until_issue = 1;
    /// Markers on other queues that this operation's commands must wait for. Guarded by `lock_`.
    std::vector<std::shared_ptr<backend::Marker>> awaited;
    /// How many of the stream's operations were ahead when this one was accepted.
    std::size_t depth = 0;
    bool considered = false;  // Whether the operation has had its turn to be issued.
    bool enqueued = false;
    Failure failure;
    std::shared_ptr<backend::Marker> marker;
  };

  void run() noexcept override;
  void finish() noexcept override;

  void inherit(const Failure& failure, Link link) noexcept;
  bool queue_behind(const Operation& issued) noexcept;
  Failure reason_to_skip() noexcept;
  void enqueue() noexcept;
  void announce_issue() noexcept;
  void retire() noexcept;
  void complete() noexcept;
  void announce_completion(Operation*& ready) noexcept;
  void dispatch() noexcept;
  bool wait_for_state(State goal, std::optional<Clock::time_point> deadline) const;
  bool block_until(FunctionRef<bool()> reached, std::optional<Clock::time_point> deadline) const;

  OpenDevice* const device_;
  const std::uint64_t stream_ = 0;
  const Lane lane_ = Lane::Instant;
  bool eager_ = false;
  std::atomic<bool> withdrawn_ = false;
  const ForkStamp fork_stamp_;
  std::atomic<std::uint32_t> until_retire_ = 1;
  std::shared_ptr<Operation> self_;
  std::shared_ptr<TraceSpan> span_;  // Null unless a trace is being recorded.
  Operation* next_ready_ = nullptr;  // Links a thread's list of operations to dispatch.

  /// Guards the next four members. Of two operations, the earlier is locked first.
  mutable SpinLock lock_;
  std::atomic<State> state_ = State::Waiting;  // Also read without the lock.
  SmallVector<Edge, 1> successors_;
  Failure failure_;
  std::unique_ptr<Queued> queued_;  // Null in other lanes, and after retiring.

  SmallVector<Access, 2> accesses_;
};

}  // namespace ferry::detail
