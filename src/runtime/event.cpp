#include <ferry/event.hpp>

#include "runtime/internal.hpp"
#include "runtime/open_device.hpp"
#include "runtime/operation.hpp"

namespace ferry {

using namespace detail;

namespace {

/// The completed operation that all default events share. They point to it without counting
/// references.
Operation& default_operation() noexcept {
  // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): once, and a few bytes
  static const auto* const operation = new std::shared_ptr(Operation::completed(nullptr));
  return **operation;
}

}  // namespace

Event::Event() noexcept : operation_(std::shared_ptr<void>(), &default_operation()) {}

void Event::synchronize() const {
  const Operation& operation = *Internal::operation(*this);
  operation.wait();
  throw_if(operation.failure());
}

bool Event::wait_for(std::chrono::duration<double> timeout) const {
  // The clamp keeps the deadline within the clock's range. NaN counts as no time at all.
  constexpr std::chrono::duration<double> longest = std::chrono::years(100);
  timeout = timeout.count() > 0 ? std::min(timeout, longest) : decltype(timeout)();
  Internal::operation(*this)->wait(Clock::now() + std::chrono::ceil<Clock::duration>(timeout));
  return is_complete();
}

bool Event::is_complete() const {
  const Operation& operation = *Internal::operation(*this);
  operation.check_not_inherited();
  if (!operation.is_complete()) return false;
  throw_if(operation.failure());
  return true;
}

EventStatus Event::status() const noexcept {
  bool complete = false;
  if (const Failure failure = attempt([&] { complete = is_complete(); })) {
    return {EventState::Failed, *failure};
  }
  return {complete ? EventState::Done : EventState::Pending};
}

void Event::wait_on(const Stream& stream) const { stream.wait_event(*this); }

std::optional<Device> Event::device() const {
  const OpenDevice* device = Internal::operation(*this)->device();
  return device ? std::optional(device->device()) : std::nullopt;
}

EventBackend Event::backend() const {
  const OpenDevice* device = Internal::operation(*this)->device();
  return device ? device->description().info.backend : EventBackend::None;
}

std::string to_string(EventState state) { return name_of(state, {"pending", "done", "failed"}); }

std::string to_string(const EventStatus& status) {
  return status.error ? concat(status.state, " with ", *status.error) : to_string(status.state);
}

std::string to_string(const Event& event) {
  return describe("Event", [&] {
    const std::optional<Device> device = event.device();
    return concat(device ? device->name() : "no device", ", ", event.status());
  });
}

}  // namespace ferry
