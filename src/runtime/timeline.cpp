#include "runtime/timeline.hpp"

#include <mutex>

#include "runtime/internal.hpp"
#include "runtime/open_device.hpp"

namespace ferry::detail {
namespace {

std::uint64_t next_index() noexcept {
  static constinit std::atomic<std::uint64_t> last = 0;
  return last.fetch_add(1, std::memory_order_relaxed) + 1;
}

}  // namespace

Timeline::Timeline(OpenDevice& device) : Timeline(device, device.lease_queue(), false) {}

Timeline::Timeline(OpenDevice& device, void* native_handle)
    : Timeline(device, device.borrow_queue(native_handle), true) {}

Timeline::Timeline(OpenDevice& device, std::shared_ptr<backend::Queue> queue, bool borrowed)
    : device_(device),
      index_(next_index()),
      queue_(std::move(queue)),
      borrowed_(borrowed),
      shared_(borrowed),
      tail_(Operation::completed(&device)) {}

bool Timeline::is_queued() const noexcept {
  return device_.execution() == backend::Execution::Queued;
}

bool Timeline::is_idle() {
  check_not_inherited();
  const std::lock_guard lock(lock_);
  return !shared_ && tail_->is_complete();
}

std::optional<Event> Timeline::try_while_idle(FunctionRef<bool()> work) {
  check_not_inherited();
  const std::lock_guard lock(lock_);
  if (shared_ || !tail_->is_complete() || tail_->failure() || !work()) return std::nullopt;
  return Internal::make<Event>(tail_);
}

std::shared_ptr<Operation> Timeline::accept(const std::shared_ptr<Operation>& operation,
                                            std::span<const std::shared_ptr<Operation>> awaited,
                                            Link link) {
  check_not_inherited();
  operation->prepare();
  // The user's own commands may be on the queue, and only a marker after them tells the host that
  // they have run.
  if (shared_ && is_queued() && operation->lane() != Lane::Queue) {
    auto barrier = make_barrier();
    barrier->prepare();
    append(barrier, {}, Link::Stream);
    Operation::start(std::move(barrier));
  }
  return append(operation, awaited, link);
}

std::shared_ptr<Operation> Timeline::append(const std::shared_ptr<Operation>& operation,
                                            std::span<const std::shared_ptr<Operation>> awaited,
                                            Link link) {
  const std::lock_guard lock(lock_);
  operation->follow(*tail_, link);
  // All edges are added before `order` lets a waiter find the operation and search for a cycle.
  for (const auto& earlier : awaited) operation->follow_or_fail(*earlier, Link::Event);
  Operation::order(operation);
  return std::exchange(tail_, operation);
}

Event Timeline::start(std::shared_ptr<Operation> operation) const {
  Operation::start(operation);
  if (borrowed_) operation->withdraw_unless([&] { operation->wait_until_issued(); });
  return Internal::make<Event>(std::move(operation));
}

std::shared_ptr<Operation> Timeline::wait_for(std::span<const std::shared_ptr<Operation>> awaited) {
  auto barrier = make_barrier();
  std::shared_ptr<Operation> earlier = accept(barrier, awaited);
  start(std::move(barrier));
  return earlier;
}

void Timeline::order_after(Operation& awaited) {
  auto barrier = make_barrier();
  accept(barrier);
  barrier->follow_or_fail(awaited, Link::Order);
  start(std::move(barrier));
}

void Timeline::recover() {
  auto barrier = make_barrier();
  accept(barrier, {}, Link::Order);
  start(std::move(barrier));
}

std::shared_ptr<Operation> Timeline::record() {
  check_not_inherited();
  if (shared_) submit(make_barrier());
  const std::lock_guard lock(lock_);
  return tail_;
}

void* Timeline::share_native_handle() {
  check_not_inherited();
  void* handle = queue_->native_handle();
  if (handle == nullptr || !is_queued()) return handle;
  record()->wait_until_issued();
  if (!shared_.exchange(true)) OpenDevice::never_reuse(queue_);
  return handle;
}

std::shared_ptr<Operation> Timeline::make_barrier() const {
  auto barrier = std::make_shared<Operation>(*this, barrier_lane());
  barrier->allow_eager();
  return barrier;
}

void Timeline::check_not_inherited() const {
  if (!fork_stamp_.inherited()) return;
  fail(ErrorCode::InvalidState, "stream ", index_, " of ", device_.device(),
       " was made before fork(), so the child cannot use it; the child may make new CPU streams");
}

}  // namespace ferry::detail
