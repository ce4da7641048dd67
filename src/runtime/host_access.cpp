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

void await_host_access(const Storage& storage, Range range, bool writes) {
  // A task may ask for all the bytes that one of its declared strided views spans. It then waits
  // for the work in the gaps. Waits for the task itself, or for work ordered after it, are refused,
  // and those refusals are ignored.
  const Operation* task = Operation::current();
  const bool spans_own_view =
      task && declares(*task, storage.space(), storage.addresses(range), writes, true);
  if (spans_own_view) task->await_queue();
  for (const auto& operation : find_pending(storage, range, writes)) {
    const Failure refusal = attempt([&] { operation->wait(); });
    if (!spans_own_view) throw_if(refusal);
  }
  throw_if(storage.failure_in(range));
}

bool is_readable_now(const Storage& storage, const ByteSet& bytes) {
  return storage.host_visible() && find_pending(storage, bytes, false).empty() &&
         !storage.failure_in(bytes);
}

}  // namespace ferry::detail
