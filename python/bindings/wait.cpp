#include "wait.hpp"

#include <algorithm>
#include <exception>

#include <ferry/pending.hpp>
#include <ferry/stream.hpp>

#include "gil.hpp"

namespace ferry::python {
namespace {

using Seconds = std::chrono::duration<double>;

/// A wait checks for signals at least this often.
constexpr Seconds slice(0.05);

}  // namespace

void wait(const Event& event) {
  // Other threads get no signals, so they use the plain wait. Only a wait with no deadline helps
  // with the work, and notices a task that waits for itself.
  if (!is_main_thread()) return without_gil([&] { event.synchronize(); });
  static_cast<void>(wait_for(event, Seconds::max()));
}

void wait_or_cancel(const Event& event, const Cancellation& cancellation) {
  try {
    wait(event);
  } catch (const nb::python_error&) {
    cancellation.interrupted.request_stop();
    wait_ignoring_failures({&event, 1});
    throw;
  }
}

bool wait_for(const Event& event, Seconds timeout) {
  const auto start = std::chrono::steady_clock::now();
  for (Seconds left = timeout; left.count() > 0 && !event.is_complete();) {
    if (without_gil([&] { return event.wait_for(std::min(left, slice)); })) break;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    left = timeout - (std::chrono::steady_clock::now() - start);
  }
  const bool complete = event.is_complete();
  Disposable::collect();
  return complete;
}

std::vector<Event> conflicting_work(const BufferView& view, bool writes) {
  return writes ? pending_accesses(view) : pending_writes(view);
}

void wait_ignoring_failures(std::span<const Event> events) {
  if (!is_main_thread()) return;
  for (const Event& event : events) {
    try {
      wait(event);
    } catch (const Error&) {
      continue;
    }
  }
}

std::span<std::byte> wait_for_bytes(const BufferView& view, bool writes) {
  // Outside a task, `as_bytes` also waits for work on the gaps of a strided view.
  const BufferView awaited = Callback::is_running() ? view : BufferView(view, 0, view.size());
  wait_ignoring_failures(conflicting_work(awaited, writes));
  const WithoutGil released;
  if (writes) return view.as_writable_bytes();
  const std::span<const std::byte> bytes = view.as_bytes();
  return {const_cast<std::byte*>(bytes.data()), bytes.size()};
}

void call_interruptibly(std::function<void()> function, const Cancellation* cancellation) {
  if (!is_main_thread()) return without_gil(function);
  // The exception is carried out by hand, because one that left the task would become `TaskFailed`.
  const auto thrown = std::make_shared<std::exception_ptr>();
  const Event ended = Stream(Device::cpu()).submit([thrown, call = std::move(function)] {
    try {
      call();
    } catch (...) {
      *thrown = std::current_exception();
    }
  });
  cancellation ? wait_or_cancel(ended, *cancellation) : wait(ended);
  if (*thrown) std::rethrow_exception(*thrown);
}

}  // namespace ferry::python
