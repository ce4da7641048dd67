#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include <ferry/buffer_view.hpp>
#include <ferry/detail/function.hpp>
#include <ferry/detail/fwd.hpp>
#include <ferry/device.hpp>
#include <ferry/event.hpp>
#include <ferry/timed_evaluation.hpp>

#pragma GCC visibility push(default)

namespace ferry {

/// Work on a stream runs in the order of submission, and independently of other streams. Once
/// something fails, later work is skipped until `recover()`. Copies share one stream.
///
/// Submitting never waits, except on a borrowed or a synchronous stream.
class Stream {
 public:
  /// Any callable with no parameters.
  using Task = detail::Function<>;
  /// Any callable that takes the native stream as a `void*`.
  using Kernel = detail::Function<void*>;

  /// Throws `NoDevice`, with the cause, if the device will not open.
  explicit Stream(const Device& device);

  /// Works on a native stream that the caller owns and keeps alive. Each call returns once its work
  /// is on that stream, so the caller's next kernel comes after it. Throws `Unsupported` if the
  /// device has no native streams.
  [[nodiscard]] static Stream borrow(const Device& device, void* handle);

  /// A CPU stream for a caller that would wait at once anyway. A copy, fill, gather or scatter in
  /// host memory runs inside the call, whatever its size, if nothing is ahead of it. Other work is
  /// queued as on any stream, and failures stay on the event, so wait for that as usual.
  [[nodiscard]] static Stream synchronous();

  /// A number that no other stream of this process has.
  [[nodiscard]] std::uint64_t index() const;
  [[nodiscard]] Device device() const;

  /// Blocks until all work so far is complete, and throws the first error.
  void synchronize() const;

  /// Orders later work after `event`, without blocking. Throws `DeviceMismatch` if the event is
  /// another device's.
  void wait_event(const Event& event) const;

  /// An event for all work so far.
  [[nodiscard]] Event record() const;

  /// Lets work submitted from now on run even if earlier work fails or has failed. Never blocks.
  void recover() const;

  /// The native stream, once all work so far is on it; null, at once, if the device has none.
  [[nodiscard]] void* native_handle() const;

  /// Runs `task` on a host thread in stream order. It may block. What it throws becomes
  /// `TaskFailed`.
  Event submit(Task task) const;

  /// The same, also ordered against other work on the memory that it declares, which it may access
  /// without waiting. It is taken to write all of `writes`; to update in place, list a view twice.
  Event submit(List<BufferView> reads, List<BufferView> writes, Task task) const;

  /// Calls `kernel` on a host thread to put the caller's own work on the native stream, ordered as
  /// `submit` orders it. The event completes when that work has run. On a device with no native
  /// streams, `kernel` gets null and does the work itself. On Metal it gets a command buffer.
  Event launch(List<BufferView> reads, List<BufferView> writes, Kernel kernel) const;

  /// Calls `submit_work` now, and times what it submits to this stream.
  [[nodiscard]] TimedEvaluation timed(Task submit_work) const;

  friend bool operator==(const Stream&, const Stream&) = default;

 private:
  friend struct detail::Internal;
  friend struct std::hash<Stream>;
  explicit Stream(std::shared_ptr<detail::Timeline> timeline) noexcept
      : timeline_(std::move(timeline)) {}

  std::shared_ptr<detail::Timeline> timeline_;
};

[[nodiscard]] std::string to_string(const Stream& stream);

}  // namespace ferry

template <>
struct std::hash<ferry::Stream> {
  std::size_t operator()(const ferry::Stream& stream) const noexcept {
    return std::hash<const void*>()(stream.timeline_.get());
  }
};

#pragma GCC visibility pop
