#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <span>

#include <ferry/buffer_view.hpp>
#include <ferry/event.hpp>

#include "stop.hpp"

/// Waits that release the GIL, and on the main thread yield to Ctrl-C. There, the caller holds it.
namespace ferry::python {

/// As `Event::synchronize`.
void wait(const Event& event);

/// The same, for work that heeds `cancellation`. If the wait is interrupted, the work is told to
/// stop, and has by the time this throws, unless that wait is interrupted too.
void wait_or_cancel(const Event& event, const Cancellation& cancellation);

/// As `Event::wait_for`.
[[nodiscard]] bool wait_for(const Event& event, std::chrono::duration<double> timeout);

/// Lets a blocking call that follows, and that cannot be interrupted, find nothing to wait for. It
/// leaves the events' failures for that call to report, and off the main thread it does nothing.
void wait_out(std::span<const Event> events);

/// The view's bytes, as `as_bytes` or `as_writable_bytes` gives them.
[[nodiscard]] std::span<std::byte> wait_for_bytes(const BufferView& view, bool writes);

/// Calls a blocking function. If that is interrupted it may go on by itself, so it owns what it
/// uses.
void call_interruptibly(std::function<void()> function, const Cancellation* cancellation = nullptr);

}  // namespace ferry::python
