#include "backends/metal/progress.hpp"

#include <algorithm>
#include <utility>

namespace ferry::metal {
namespace {

using detail::fail;

void throw_if_failed(Id command_buffer) {
  if (mtl::status(command_buffer) == mtl::Status::Completed) return;
  Id error = mtl::error(command_buffer);
  const std::string what =
      detail::concat("a Metal command buffer failed with error ", ns::code(error), ": ",
                     ns::text(ns::localized_description(error)));
  switch (mtl::Fault{ns::code(error)}) {
    case mtl::Fault::AccessRevoked:
    case mtl::Fault::DeviceRemoved:
      fail(ErrorCode::DeviceLost, what, "; the device is lost to this process");
    case mtl::Fault::OutOfMemory:
      fail(ErrorCode::OutOfMemory, what);
  }
  fail(ErrorCode::InvalidState, what);
}

}  // namespace

struct Progress::InFlight {
  Ref command_buffer;
  std::shared_ptr<Outcome> outcome;
};

void Progress::begin(Id command_buffer) noexcept {
  if (!last_signals_) return await_all();
  await(committed_ - 1);
  mtl::encode_wait(command_buffer, event_, committed_);
}

std::shared_ptr<const Outcome> Progress::commit(Id command_buffer) {
  // A user's launch may have committed it already, and Metal would abort at a second attempt.
  const bool is_open = mtl::status(command_buffer) < mtl::Status::Committed;
  const auto outcome = std::make_shared<Outcome>(Outcome{.value = committed_ + 1});
  auto record = std::make_shared<const InFlight>(InFlight{Ref::retain(command_buffer), outcome});
  {
    const std::lock_guard lock(mutex_);
    in_flight_.push_back(std::move(record));
  }
  last_signals_ = is_open && event_;
  if (last_signals_) mtl::encode_signal(command_buffer, event_, outcome->value);
  if (is_open) mtl::commit(command_buffer);
  committed_ = outcome->value;
  return outcome;
}

void Progress::await(std::uint64_t value) noexcept {
  while (const std::shared_ptr<const InFlight> oldest = oldest_up_to(value)) {
    const AutoreleasePool pool;
    mtl::wait_until_completed(oldest->command_buffer);
    retire(*oldest);
  }
}

std::shared_ptr<const Progress::InFlight> Progress::oldest_up_to(std::uint64_t value) {
  const std::lock_guard lock(mutex_);
  if (in_flight_.empty() || in_flight_.front()->outcome->value > value) return nullptr;
  return in_flight_.front();
}

void Progress::retire(const InFlight& stopped) noexcept {
  const detail::Failure failure = detail::attempt([&] { throw_if_failed(stopped.command_buffer); });
  const double end = mtl::gpu_end_time(stopped.command_buffer);
  double start = mtl::gpu_start_time(stopped.command_buffer);
  if (start == 0) start = end;  // It never reached the GPU.

  const std::lock_guard lock(mutex_);
  if (in_flight_.empty() || in_flight_.front().get() != &stopped) return;  // Already retired.
  Outcome& outcome = *stopped.outcome;
  // A failed command buffer may not signal the event, and the next would then wait until the
  // watchdog failed it too.
  if (failure && event_ && mtl::signaled_value(event_) < outcome.value) {
    mtl::set_signaled_value(event_, outcome.value);
  }
  active_ += std::max(0.0, end - std::max(start, ended_));  // Waiting for the event is not work.
  ended_ = std::max({ended_, start, end});
  outcome.failure = failure;
  outcome.active = active_;
  in_flight_.pop_front();
}

}  // namespace ferry::metal
