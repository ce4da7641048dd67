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

/// Bytes that an operation uses, and keeps alive.
struct Access {
  std::shared_ptr<Storage> storage;
  ByteSet bytes;
  bool writes;
};

/// Why one operation follows another.
enum class Link : std::uint8_t {
  Order,   ///< It only has to come later.
  Event,   ///< It fails if the other does.
  Stream,  ///< The same, and that error counts as the first.
};

/// Where an operation does its work.
enum class Lane : std::uint8_t {
  Instant,   ///< On whichever thread lets it go, because there is next to nothing to do.
  Compute,   ///< On a copy worker. It never waits.
  Blocking,  ///< On a thread of its own.
  Queue,     ///< On its stream's queue, to which `execute` only adds commands.
};

/// One unit of work, and the state behind its event. Operations form a graph in which each counts
/// what it still waits for; whoever brings a count to zero sends it on.
///
/// An operation *retires* once all that it follows is complete: it does its work unless it has
/// inherited a failure, lets go of what it held, and only then completes. One in the `Queue` lane
/// is *issued* before that, as soon as its queue can take care of the remaining order; retiring it
/// then means waiting for its marker.
///
/// The base class does no work: it is a barrier.
class Operation : private Job {
 public:
  /// An operation on no stream. `device` is its event's, and may be null.
  /// Its lane is not `Queue`.
  explicit Operation(OpenDevice* device, Lane lane = Lane::Instant) noexcept;
  /// An operation to be submitted to `timeline`.
  Operation(const Timeline& timeline, Lane lane);

  /// One that is complete from the start.
  static std::shared_ptr<Operation> completed(OpenDevice* device);

  /// One on no stream that completes after all of `earlier`, and fails if any of them does.
  static std::shared_ptr<Operation> join(OpenDevice* device,
                                         std::span<const std::shared_ptr<Operation>> earlier);

  /// The operation whose work this thread is doing, if any.
  static const Operation* current() noexcept;

  // Setting up, in this order. Each `follow` must be matched by `start`.

  void declare(Access access);
  /// Takes back the declarations that are `covered` by other means.
  void undeclare(FunctionRef<bool(const Access&)> covered);
  /// Lets the submitting thread do the work, if nothing is ahead of it.
  void allow_eager() noexcept { eager_ = true; }
  /// Starts the threads that it may need. Throws `OutOfMemory`.
  void prepare() const;
  void follow(Operation& earlier, Link link);
  /// As `follow`, where it is too late to throw: the operation fails instead.
  void follow_or_fail(Operation& earlier, Link link) noexcept;
  /// Makes `self` follow the earlier work that conflicts with what it declared, or fail.
  static void order(const std::shared_ptr<Operation>& self) noexcept;
  /// Keeps it from retiring until `let_go`.
  void hold() noexcept { ++until_retire_; }
  /// Lets it run when its turn comes. It keeps itself alive until it is complete.
  static void start(std::shared_ptr<Operation> self) noexcept;

  /// Ends a `hold`.
  void let_go() noexcept;
  /// Makes the operation fail instead of running. An earlier failure wins. Call before it runs.
  void skip(const Failure& failure) noexcept { inherit(failure, Link::Event); }

  [[nodiscard]] OpenDevice* device() const noexcept { return device_; }
  [[nodiscard]] Lane lane() const noexcept { return lane_; }
  [[nodiscard]] bool shares_stream_with(const Operation& other) const noexcept {
    return stream_ != 0 && stream_ == other.stream_;
  }
  [[nodiscard]] bool is_complete() const noexcept { return state_ == State::Complete; }
  /// Whether later commands on its queue would come after it.
  [[nodiscard]] bool is_issued() const noexcept { return state_ >= State::Issued; }
  /// Only once it is complete.
  [[nodiscard]] const Failure& failure() const noexcept { return failure_; }
  /// Only while it is `current()`.
  [[nodiscard]] std::span<const Access> accesses() const noexcept { return accesses_; }
  /// Only while it is `current()`. In the `Queue` lane, earlier work may have been issued and no
  /// more; this blocks until it has run.
  void await_queue() const;
  [[nodiscard]] std::vector<const Operation*> successors() const;

  /// Throws `InvalidState` if it is a parent process's, and so will never complete here.
  void check_not_inherited() const;

  /// Blocks until it is complete, and says so, or until the deadline. Does not throw its failure.
  /// Throws `InvalidState` if the wait could never end.
  bool wait(std::optional<Clock::time_point> deadline = std::nullopt) const {
    return wait_for_state(State::Complete, deadline);
  }
  /// Blocks until later commands on its queue would come after it.
  void wait_until_issued() const { wait_for_state(State::Issued, std::nullopt); }

  /// Calls `wait`, which is one of the above. If that is refused, this operation cannot have begun,
  /// and is withdrawn before the error is thrown: it touches nothing, and leaves no failure marks.
  void withdraw_unless(FunctionRef<void()> wait);

 protected:
  /// Does the work, or in the `Queue` lane, enqueues it.
  virtual void execute() {}

  /// Lets go of what the work needed, whether it ran, failed or was skipped.
  virtual void release(const Failure& /*failure*/) noexcept {}

  /// Its name in a trace, which also gets its `details`. Asked before `release`.
  virtual const char* describe(trace::Arguments& /*details*/) const { return "barrier"; }

  /// Whether, in the `Queue` lane, it waits for the queue even if it is skipped. The user's own
  /// commands there are not.
  [[nodiscard]] virtual bool drains_queue() const noexcept { return false; }

  /// Whether the marker that ends it must record the time.
  [[nodiscard]] virtual bool is_timed() const noexcept { return false; }

  /// In the `Queue` lane, until `release` returns.
  [[nodiscard]] backend::Queue& queue() const noexcept { return *queued_->queue; }
  [[nodiscard]] std::shared_ptr<backend::Marker> marker() const noexcept {
    return queued_ ? queued_->marker : nullptr;
  }

 private:
  enum class State : std::uint8_t { Waiting, Issued, Complete };

  struct Edge {
    Operation* to;
    Link link;
    bool gates_issue;  // Whether it still counts in `to`'s `until_issue`.
  };

  /// What only the `Queue` lane needs.
  struct Queued {
    std::shared_ptr<backend::Queue> queue;
    std::atomic<std::size_t> until_issue = 1;
    /// Markers of other queues that this one must wait for. Guarded by `lock_`.
    std::vector<std::shared_ptr<backend::Marker>> awaited;
    std::size_t depth = 0;  // How many of its stream's operations were ahead when it was accepted.
    bool considered = false;  // Whether its turn to be issued has come.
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
  std::shared_ptr<TraceSpan> span_;  // Null unless it is being traced.
  Operation* next_ready_ = nullptr;  // In the list of the thread that is sending it on.

  mutable SpinLock lock_;  // Guards the four below. An earlier operation's is taken first.
  std::atomic<State> state_ = State::Waiting;  // Also read without the lock.
  SmallVector<Edge, 1> successors_;
  Failure failure_;
  std::unique_ptr<Queued> queued_;  // Gone once it has retired.

  SmallVector<Access, 2> accesses_;
};

}  // namespace ferry::detail
