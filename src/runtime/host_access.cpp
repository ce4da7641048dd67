#include "runtime/host_access.hpp"

#include <algorithm>
#include <vector>

#include "runtime/operation.hpp"

namespace ferry::detail {
namespace {

/// Whether a task's accesses together cover the addresses in `rest`. With `by_bounds`, an access
/// that touches the first uncovered byte counts as if it had no gaps.
bool declares(const Operation& task, AddressSpace space, Range rest, bool writes, bool by_bounds) {
  const auto advance = [&](const Access& access) {
    if (access.storage->space() != space || (writes && !access.writes)) return false;
    const ByteSet declared = access.storage->addresses(access.bytes, rest);
    const Range run = declared.first_run_in(rest);
    if (run.empty() || run.begin != rest.begin) return false;
    rest.begin = by_bounds ? declared.bounds().end : run.end;
    return true;
  };
  while (!rest.empty()) {
    if (std::ranges::none_of(task.accesses(), advance)) return false;
  }
  return true;
}

}  // namespace

std::vector<std::shared_ptr<Operation>> find_pending(const Storage& storage, const ByteSet& bytes,
                                                     bool writes) {
  std::vector<std::shared_ptr<Operation>> pending;
  storage.for_each_tracker(bytes.bounds(), [&](Tracker& tracker, Range addresses) {
    tracker.find_pending(storage.addresses(bytes, addresses), writes, pending);
  });
  return pending;
}

bool declared_by_current_task(const Storage& storage, const ByteSet& bytes, bool writes) {
  const Operation* task = Operation::current();
  if (task == nullptr) return false;
  bool declared = true;
  bytes.for_each_run([&](Range run) {
    declared = declared &&
               declares(*task, storage.space(), storage.addresses(run), writes, !bytes.is_exact());
  });
  return declared;
}

bool take_declared_access(const Storage& storage, const ByteSet& bytes, bool writes) {
  if (!declared_by_current_task(storage, bytes, writes)) return false;
  Operation::current()->await_queue();
  return true;
}

void await_host_access(const Storage& storage, const ByteSet& bytes, bool writes) {
  if (take_declared_access(storage, bytes, writes)) return;
  // A task may take all the bytes that a strided view of its own spans. It then waits for the work
  // in the gaps, but not for itself or for what is ordered after it: those waits throw.
  const Operation* task = Operation::current();
  const bool spans_own_view =
      task && declares(*task, storage.space(), storage.addresses(bytes.bounds()), writes, true);
  if (spans_own_view) task->await_queue();
  for (const auto& operation : find_pending(storage, bytes, writes)) {
    const Failure endless = attempt([&] { operation->wait(); });
    if (!spans_own_view) throw_if(endless);
  }
  throw_if(storage.failure_in(bytes));
}

bool is_readable_now(const Storage& storage, const ByteSet& bytes) {
  return storage.host_visible() && find_pending(storage, bytes, false).empty() &&
         !storage.failure_in(bytes);
}

}  // namespace ferry::detail
