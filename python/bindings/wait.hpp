#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <span>
#include <vector>

#include <ferry/buffer_view.hpp>
#include <ferry/event.hpp>

#include "stop.hpp"

/// Waits that release the GIL. On the main thread Ctrl-C interrupts them, and the caller must hold
/// the GIL.
namespace ferry::python {

/// As `Event::synchronize`.
void wait(const Event& event);

/// As `wait`, for work that polls `cancellation`. If Ctrl-C interrupts the wait, this asks the work
/// to stop and waits until it has, and then throws. A second Ctrl-C ends that wait too.
void wait_or_cancel(const Event& event, const Cancellation& cancellation);

/// As `Event::wait_for`.
[[nodiscard]] bool wait_for(const Event& event, std::chrono::duration<double> timeout);

/// Returns the pending work that a read of the view, or with `writes` a write, must wait for.
[[nodiscard]] std::vector<Event> conflicting_work(const BufferView& view, bool writes);

/// Waits for events ahead of a blocking call that Ctrl-C could not interrupt, so that the call has
/// nothing left to wait for. Failures are ignored, because that call reports them. Off the main
/// thread this does nothing.
void wait_ignoring_failures(std::span<const Event> events);

/// Waits for the view's bytes, and returns them as `as_bytes` or `as_writable_bytes` does.
[[nodiscard]] std::span<std::byte> wait_for_bytes(const BufferView& view, bool writes);

/// Calls a blocking function so that Ctrl-C can interrupt the wait for it. With `cancellation` the
/// function is then asked to stop, as by `wait_or_cancel`. The function may go on after this has
/// thrown, so it must own all that it uses.
void call_interruptibly(std::function<void()> function, const Cancellation* cancellation = nullptr);

}  // namespace ferry::python
