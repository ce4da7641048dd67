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

/// A queue of work for one device. Its work runs in the order of submission, and independently of
/// other streams except where both use the same memory. After a failure, later work is skipped
/// until `recover()` is called. Copies share one stream.
///
/// Submitting work never waits, except on a borrowed or a synchronous stream.
class Stream {
 public:
  /// A host function for `submit`: any callable with no parameters.
  using Task = detail::Function<>;
  /// A kernel launcher for `launch`: any callable that takes the native stream as a `void*`.
  using Kernel = detail::Function<void*>;

  /// Makes a new stream, and opens the device if necessary. Throws `NoDevice`, with the cause, if
  /// the device will not open.
  explicit Stream(const Device& device);

  /// Makes a stream that works on a native one, such as a `cudaStream_t`, which the caller owns and
  /// keeps alive. Each call on it blocks until its work is on the native stream, so the caller's
  /// next kernel runs after that work. Throws `Unsupported` if the device has no native streams.
  [[nodiscard]] static Stream borrow(const Device& device, void* handle);

  /// Makes a CPU stream for a caller that waits for each transfer at once. A copy, fill, gather or
  /// scatter in host memory runs inside the call, whatever its size, unless it must wait for
  /// earlier work. Other work is queued as on any stream. A failure is still reported on the event,
  /// so wait for the event as usual.
  [[nodiscard]] static Stream synchronous();

  /// Returns a number that no other stream of this process has.
  [[nodiscard]] std::uint64_t index() const;
  /// Returns the device that runs the stream's work.
  [[nodiscard]] Device device() const;

  /// Blocks until all the work submitted so far is complete, and throws the first error among it.
  void synchronize() const;

  /// Makes the stream's later work wait for `event`, without blocking the caller. Throws
  /// `DeviceMismatch` if the event belongs to another device.
  void wait_event(const Event& event) const;

  /// Returns an event that completes when all the work submitted so far has. Does not wait for that
  /// work.
  [[nodiscard]] Event record() const;

  /// Lets work submitted from now on run even if earlier work fails or has failed. Never blocks.
  void recover() const;

  /// Blocks until all the work submitted so far is on the native stream, and returns that stream.
  /// Returns null at once if the device has no native streams.
  [[nodiscard]] void* native_handle() const;

  /// Queues `task` to run on a host thread, in the stream's order. The task may block. If it
  /// throws, the event fails with `TaskFailed`.
  Event submit(Task task) const;

  /// Queues a task that declares the memory that it reads and writes. The task is ordered against
  /// all other work on that memory, which is kept alive and which the task may access without
  /// waiting.
  ///
  /// The library assumes that the task overwrites all of `writes`, so put a view in both lists to
  /// update it in place. Throws `UsageViolation` if a view in `writes` is read-only.
  Event submit(List<BufferView> reads, List<BufferView> writes, Task task) const;

  /// Queues a call of `kernel` on a host thread, where it puts the caller's own work on the native
  /// stream. `reads` and `writes` order that work as they do in `submit`, and the event completes
  /// when the device has run it.
  ///
  /// On Metal, `kernel` is given a command buffer. On a device with no native streams, it is given
  /// null and does the work itself.
  Event launch(List<BufferView> reads, List<BufferView> writes, Kernel kernel) const;

  /// Calls `submit_work` at once, and times the work that it submits to this stream. Does not wait
  /// for that work.
  [[nodiscard]] TimedEvaluation timed(Task submit_work) const;

  /// Two streams are equal if one is a copy of the other.
  friend bool operator==(const Stream&, const Stream&) = default;

 private:
  friend struct detail::Internal;
  friend struct std::hash<Stream>;
  explicit Stream(std::shared_ptr<detail::Timeline> timeline) noexcept
      : timeline_(std::move(timeline)) {}

  std::shared_ptr<detail::Timeline> timeline_;
};

/// Describes the stream as text, without blocking.
[[nodiscard]] std::string to_string(const Stream& stream);

}  // namespace ferry

/// Lets a stream be the key of an unordered container.
template <>
struct std::hash<ferry::Stream> {
  std::size_t operator()(const ferry::Stream& stream) const noexcept {
    return std::hash<const void*>()(stream.timeline_.get());
  }
};

#pragma GCC visibility pop
