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

enum class EventState : std::uint8_t { Pending, Done, Failed };

struct EventStatus {
  EventState state = EventState::Pending;
  std::optional<Error> error;  ///< Set when the state is `Failed`.
};

/// The completion of submitted work. It may be queried and waited on any number of times, from any
/// thread. If the work failed, every wait and completed query throws that same error.
class Event {
 public:
  /// Any callable that takes an `EventStatus`.
  using Callback = detail::Function<const EventStatus&>;

  /// An event that is complete, with no device.
  Event() noexcept;

  /// Blocks until the work is complete. Throws `InvalidState` if that could never happen, because
  /// the work is ordered after the task that is waiting.
  void synchronize() const;

  /// Blocks for at most `timeout`, and says whether the work is complete.
  [[nodiscard]] bool wait_for(std::chrono::duration<double> timeout) const;

  /// Never blocks.
  [[nodiscard]] bool is_complete() const;

  /// Never blocks and never throws.
  [[nodiscard]] EventStatus status() const noexcept;

  /// Has `callback` called once, when the work is done or has failed. Never blocks. The call is
  /// always on a thread of the library's, where it may block and holds up no stream. The event that
  /// is returned completes after the call, and fails with `TaskFailed` only if that throws.
  Event on_complete(Callback callback) const;

  /// The same as `stream.wait_event(*this)`.
  void wait_on(const Stream& stream) const;

  [[nodiscard]] std::optional<Device> device() const;
  [[nodiscard]] EventBackend backend() const;

 private:
  friend struct detail::Internal;
  explicit Event(std::shared_ptr<detail::Operation> operation) noexcept
      : operation_(std::move(operation)) {}

  std::shared_ptr<detail::Operation> operation_;
};

[[nodiscard]] std::string to_string(EventState state);
[[nodiscard]] std::string to_string(const EventStatus& status);
[[nodiscard]] std::string to_string(const Event& event);

}  // namespace ferry

#pragma GCC visibility pop
