#include "runtime/operation.hpp"

#include <algorithm>
#include <mutex>
#include <thread>
#include <utility>

#include "runtime/lease_guard.hpp"
#include "runtime/open_device.hpp"
#include "runtime/storage.hpp"
#include "runtime/timeline.hpp"
#include "runtime/wait_graph.hpp"

namespace ferry::detail {
namespace {

thread_local const Operation* running = nullptr;

/// Makes an operation this thread's `current()` for the lifetime of the object.
class Running {
 public:
  explicit Running(const Operation& operation) noexcept
      : outer_(std::exchange(running, &operation)) {}
  Running(const Running&) = delete;
  Running& operator=(const Running&) = delete;
  ~Running() { running = outer_; }

 private:
  const Operation* outer_;
};

ThreadPool& pool_for(Lane lane) {
  return lane == Lane::Compute ? ThreadPool::workers() : ThreadPool::blocking();
}

std::shared_ptr<TraceSpan> span_for(const OpenDevice* device, std::uint64_t stream) noexcept {
  std::shared_ptr<TraceSpan> span;
  if (trace::is_on()) attempt([&] { span = std::make_shared<TraceSpan>(device, stream); });
  return span;
}

/// Marks the bytes that a failed write may have missed, or clears the marks on the bytes that a
/// successful write has certainly written.
void update_marks(const Access& write, const Failure& failure) noexcept {
  const Storage& storage = *write.storage;
  if (!failure && !(write.bytes.is_exact() && storage.failure_in(write.bytes.bounds()))) return;
  const auto update = [&](Range run) {
    storage.for_each_tracker(run, [&](Tracker& tracker, Range addresses) {
      failure ? tracker.mark(addresses, failure) : tracker.clear_marks(addresses);
    });
  };
  if (attempt([&] { write.bytes.for_each_run(update); }) && failure) update(write.bytes.bounds());
}

}  // namespace

Operation::Operation(OpenDevice* device, Lane lane) noexcept
    : device_(device), lane_(lane), eager_(lane == Lane::Instant), span_(span_for(device, 0)) {}

Operation::Operation(const Timeline& timeline, Lane lane)
    : device_(&timeline.device()),
      stream_(timeline.index()),
      lane_(lane),
      span_(span_for(device_, stream_)) {
  if (lane == Lane::Instant) eager_ = true;
  if (lane == Lane::Queue) {
    queued_ = std::make_unique<Queued>();
    queued_->queue = timeline.queue();
  }
}

std::shared_ptr<Operation> Operation::completed(OpenDevice* device) {
  auto operation = std::make_shared<Operation>(device);
  operation->state_ = State::Complete;
  return operation;
}

std::shared_ptr<Operation> Operation::join(OpenDevice* device,
                                           std::span<const std::shared_ptr<Operation>> earlier) {
  auto all = std::make_shared<Operation>(device);
  for (const auto& operation : earlier) all->follow_or_fail(*operation, Link::Event);
  start(all);
  return all;
}

const Operation* Operation::current() noexcept { return running; }

void Operation::declare(Access access) {
  access.storage->device().check_not_inherited();
  if (const LeaseGuard* guard = access.storage->lease_guard())
    access.storage = guard->retain(access.storage);
  if (!access.bytes.bounds().empty()) accesses_.push_back(std::move(access));
}

void Operation::undeclare(FunctionRef<bool(const Access&)> covered) {
  accesses_.truncate(std::remove_if(accesses_.begin(), accesses_.end(), covered));
}

void Operation::await_queue() const {
  if (!queued_) return;
  std::shared_ptr<backend::Marker> reached;
  throw_if(device_->issue(queue(), reached, [] {}));
  if (reached) device_->guard([&] { reached->wait(); });
}

void Operation::prepare() const {
  if (lane_ != Lane::Instant) pool_for(lane_).start();
}

void Operation::follow(Operation& earlier, Link link) {
  if (&earlier == this) return;
  if (!earlier.is_complete()) {
    earlier.check_not_inherited();
    const std::lock_guard lock(earlier.lock_);
    if (!earlier.is_complete()) {
      auto& edges = earlier.successors_;
      if (!edges.empty() && edges.back().to == this) {
        edges.back().link = std::max(edges.back().link, link);
        return;
      }
      edges.reserve(edges.size() + 1);
      const bool gates = queued_ && (earlier.state_ != State::Issued || !queue_behind(earlier));
      edges.push_back({this, link, gates});
      ++until_retire_;
      if (span_) span_->follow(earlier.span_);
      if (gates) ++queued_->until_issue;
      if (queued_ && earlier.queued_ && shares_stream_with(earlier)) {
        queued_->depth = std::max(queued_->depth, earlier.queued_->depth + 1);
      }
      return;
    }
  }
  inherit(earlier.failure_, link);
}

void Operation::follow_or_fail(Operation& earlier, Link link) noexcept {
  skip(attempt([&] { follow(earlier, link); }));
}

void Operation::order(const std::shared_ptr<Operation>& self) noexcept {
  if (self->accesses_.empty()) return;
  const Failure failure = attempt([&] {
    SmallVector<Tracker*, 4> trackers;
    for (const Access& access : self->accesses_) {
      access.storage->for_each_tracker(
          access.bytes.bounds(),
          [&](Tracker& tracker, Range /*addresses*/) { trackers.push_back(&tracker); });
    }
    std::ranges::sort(trackers);
    trackers.truncate(std::unique(trackers.begin(), trackers.end()));
    SmallVector<std::unique_lock<Tracker>, 4> locks;
    for (Tracker* tracker : trackers) locks.push_back(std::unique_lock(*tracker));

    for (const Access& access : self->accesses_) {
      access.storage->for_each_tracker(
          access.bytes.bounds(), [&](Tracker& tracker, Range addresses) {
            tracker.order(self, access.storage->addresses(access.bytes, addresses), access.writes);
          });
    }
  });
  if (!failure) return;
  self->skip(failure);
  // The trackers may lack this write, so later readers might not wait for it. Its bytes are
  // therefore marked as failed now.
  for (const Access& access : self->accesses_) {
    if (access.writes) update_marks(access, failure);
  }
}

void Operation::start(std::shared_ptr<Operation> self) noexcept {
  Operation& operation = *self;
  operation.self_ = std::move(self);
  if (!operation.queued_) {
    operation.end_hold();
  } else if (--operation.queued_->until_issue == 0) {
    if (operation.eager_ &&
        operation.queued_->depth < operation.device_->description().nonblocking_depth) {
      operation.run();
      operation.finish();
    } else {
      operation.dispatch();
    }
  }
}

void Operation::end_hold() noexcept {
  if (--until_retire_ > 0) return;
  if (eager_ && !queued_) {
    retire();
    complete();
  } else {
    dispatch();
  }
}

void Operation::dispatch() noexcept { pool_for(lane_).post(*this); }

void Operation::run() noexcept {
  if (queued_ && !queued_->considered) {
    // Work that is still ahead may overwrite failed bytes, so `retire` checks again.
    if (!reason_to_skip()) enqueue();
  } else {
    retire();
  }
}

void Operation::finish() noexcept {
  if (queued_ && !std::exchange(queued_->considered, true)) {
    if (queued_->enqueued && !queued_->failure) announce_issue();
    end_hold();
  } else {
    complete();
  }
}

void Operation::inherit(const Failure& failure, Link link) noexcept {
  if (!failure || link == Link::Order) return;
  const std::lock_guard lock(lock_);
  if (!failure_ || link == Link::Stream) failure_ = failure;
}

/// Has the device order this operation after `issued`, and returns false if the device cannot. The
/// caller holds the lock of `issued`.
bool Operation::queue_behind(const Operation& issued) noexcept {
  if (shares_stream_with(issued)) return true;
  if (device_ != issued.device_ || !device_->description().queues_wait) return false;
  const std::shared_ptr<backend::Marker> reached = issued.marker();
  const std::lock_guard lock(lock_);
  return !reached || !attempt([&] { queued_->awaited.push_back(reached); });
}

/// Returns an inherited failure, the loss of a device that the work needs, or the failure mark on
/// bytes that it reads. Null if the work should run.
Failure Operation::reason_to_skip() noexcept {
  if (const std::lock_guard lock(lock_); failure_) return failure_;
  if (Failure loss = device_ ? device_->loss() : nullptr) return loss;
  for (const Access& access : accesses_) {
    const Storage& storage = *access.storage;
    if (Failure loss = storage.host_resident() ? nullptr : storage.device().loss()) return loss;
    if (Failure mark = access.writes ? nullptr : storage.failure_in(access.bytes)) return mark;
  }
  return nullptr;
}

void Operation::enqueue() noexcept {
  const Running scope(*this);
  Queued& queued = *queued_;
  queued.enqueued = true;
  const auto commands = [&] {
    for (const auto& marker : queued.awaited) queue().wait(*marker);
    execute();
  };
  queued.failure = device_->issue(queue(), queued.marker, commands, is_timed());
}

/// Wakes the waiters, and dispatches the successors whose commands can now be queued behind these.
void Operation::announce_issue() noexcept {
  Operation* ready = nullptr;
  {
    const std::lock_guard lock(lock_);
    state_ = State::Issued;
    for (Edge& edge : successors_) {
      if (!edge.gates_issue || !edge.to->queue_behind(*this)) continue;
      edge.gates_issue = false;
      if (--edge.to->queued_->until_issue == 0)
        edge.to->next_ready_ = std::exchange(ready, edge.to);
    }
  }
  unpark_all(this);
  while (ready) std::exchange(ready, ready->next_ready_)->dispatch();
}

void Operation::retire() noexcept {
  const Running scope(*this);
  if (span_) span_->begin();
  Failure failure = reason_to_skip();
  if (!queued_) {
    if (!failure) failure = attempt([this] { execute(); });
  } else {
    if ((!failure || drains_queue()) && !queued_->enqueued) enqueue();
    if (!failure) failure = queued_->failure;
    if (queued_->marker) {
      const Failure reported = attempt([&] { device_->guard([&] { queued_->marker->wait(); }); });
      if (!failure) failure = reported;
    }
  }

  const bool leaves_marks = !withdrawn_ || marks_if_withdrawn();
  for (const Access& access : accesses_) {
    if (access.writes && leaves_marks) update_marks(access, failure);
  }

  if (span_) span_->end([this](trace::Arguments& details) { return describe(details); }, failure);
  release(failure);
  const auto used = std::move(accesses_);
  std::unique_ptr<Queued> queued;  // Destroyed after the lock is released.
  const std::lock_guard lock(lock_);
  queued = std::move(queued_);
  failure_ = std::move(failure);
}

void Operation::complete() noexcept {
  // Barriers that become ready complete in this loop, so that a long chain cannot overflow the
  // stack.
  Operation* ready = nullptr;
  announce_completion(ready);
  while (ready) {
    Operation* instant = std::exchange(ready, ready->next_ready_);
    instant->retire();
    instant->announce_completion(ready);
  }
}

/// Wakes the waiters and dispatches the successors that have become ready. Those in the `Instant`
/// lane are added to `ready` instead.
void Operation::announce_completion(Operation*& ready) noexcept {
  const std::shared_ptr<Operation> self = std::move(self_);
  std::unique_lock lock(lock_);
  state_ = State::Complete;
  const auto edges = std::move(successors_);
  lock.unlock();
  unpark_all(this);

  for (const auto& [to, link, gates_issue] : edges) {
    to->inherit(failure_, link);
    if (gates_issue && --to->queued_->until_issue == 0) to->dispatch();
    if (--to->until_retire_ > 0) continue;
    if (to->lane_ == Lane::Instant) {
      to->next_ready_ = std::exchange(ready, to);
    } else {
      to->dispatch();
    }
  }
}

std::vector<const Operation*> Operation::successors() const {
  std::vector<const Operation*> later;
  const std::lock_guard lock(lock_);
  for (const Edge& edge : successors_) later.push_back(edge.to);
  return later;
}

void Operation::check_not_inherited() const {
  if (is_complete() || !fork_stamp_.inherited()) return;
  fail(ErrorCode::InvalidState,
       "this work was in flight at fork(), so only the parent completes it");
}

void Operation::withdraw_unless(FunctionRef<void()> wait) {
  Failure refusal = attempt(wait);
  // A wait that ran out of memory does not prove that the operation has not begun, so it is
  // retried.
  while (refusal && refusal->code() == ErrorCode::OutOfMemory) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    refusal = attempt(wait);
  }
  if (refusal) withdrawn_ = true;
  skip(refusal);
  throw_if(refusal);
}

bool Operation::wait_for_state(State goal, std::optional<Clock::time_point> deadline) const {
  const auto reached = [this, goal] { return state_ >= goal; };
  check_not_inherited();
  if (reached()) return true;
  if (deadline && *deadline <= Clock::now()) return false;
  if (!span_) return block_until(reached, deadline);
  const Clock::time_point since = Clock::now();
  const bool done = block_until(reached, deadline);
  span_->record_host_wait(since);
  return done;
}

bool Operation::block_until(FunctionRef<bool()> reached,
                            std::optional<Clock::time_point> deadline) const {
  const bool may_assist = lane_ == Lane::Compute && !deadline;
  if (may_assist ? pool_for(lane_).assist_until(*this, reached) : spin_until(reached)) return true;
  if (!running || deadline) return park_until(this, reached, deadline);
  // Looking for a cycle visits all the work that follows the task, so it is done only after a long
  // wait.
  if (park_until(this, reached, Clock::now() + std::chrono::milliseconds(10))) return true;
  const BlockedTask blocked(*running, *this);
  return park_until(this, reached);
}

}  // namespace ferry::detail
