#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include <ferry/detail/function.hpp>
#include <ferry/detail/fwd.hpp>
#include <ferry/device.hpp>
#include <ferry/error.hpp>

#pragma GCC visibility push(default)

namespace ferry {

/// Says how far an event's work has got.
enum class EventState : std::uint8_t {
  Pending,  ///< The work has not ended yet.
  Done,     ///< The work succeeded.
  Failed,   ///< The work failed, or was skipped because earlier work failed.
};

/// An event's state at one moment, as `Event::status` returns it.
struct EventStatus {
  EventState state = EventState::Pending;  ///< Whether the work is pending, done or failed.
  std::optional<Error> error;              ///< The error, if the state is `Failed`.
};

/// Tells when submitted work is complete. Any thread may query an event or wait for it, any number
/// of times. If the work failed, `synchronize`, `wait_for` and `is_complete` throw its error every
/// time.
class Event {
 public:
  /// A function for `on_complete`: any callable that takes an `EventStatus`.
  using Callback = detail::Function<const EventStatus&>;

  /// Makes an event that is already complete, and has no device.
  Event() noexcept;

  /// Blocks until the work is complete, and throws its error if it failed. Throws `InvalidState` if
  /// the wait could never end, because the work is ordered after the calling task.
  void synchronize() const;

  /// Blocks for at most `timeout`, and returns whether the work is complete. Throws its error if it
  /// failed.
  [[nodiscard]] bool wait_for(std::chrono::duration<double> timeout) const;

  /// Returns whether the work is complete, without blocking. Throws its error if it failed.
  [[nodiscard]] bool is_complete() const;

  /// Returns the state and any error, without blocking or throwing.
  [[nodiscard]] EventStatus status() const noexcept;

  /// Arranges for `callback` to be called once, when the work is done or has failed. Never blocks.
  /// The callback always runs on one of the library's threads, where it may block without holding
  /// up any stream. The returned event completes after the callback, and fails, with `TaskFailed`,
  /// only if the callback throws.
  Event on_complete(Callback callback) const;

  /// Makes the later work of `stream` wait for this event, as `stream.wait_event(*this)` does.
  void wait_on(const Stream& stream) const;

  /// Returns the device that runs the work, or nothing if the event belongs to no single device.
  [[nodiscard]] std::optional<Device> device() const;
  /// Returns the kind of back end of the event's device, or `None` if it has no device.
  [[nodiscard]] EventBackend backend() const;

 private:
  friend struct detail::Internal;
  explicit Event(std::shared_ptr<detail::Operation> operation) noexcept
      : operation_(std::move(operation)) {}

  std::shared_ptr<detail::Operation> operation_;
};

/// Returns the name of the state.
[[nodiscard]] std::string to_string(EventState state);
/// Describes the status as text, without blocking.
[[nodiscard]] std::string to_string(const EventStatus& status);
/// Describes the event as text, without blocking.
[[nodiscard]] std::string to_string(const Event& event);

}  // namespace ferry

#pragma GCC visibility pop
