// The members of `Stream`, except `submit` and `launch`, which are in transfer/task.cpp.

#include <ferry/stream.hpp>

#include "runtime/internal.hpp"
#include "runtime/interval.hpp"
#include "runtime/open_device.hpp"
#include "runtime/registry.hpp"
#include "runtime/timeline.hpp"

namespace ferry {

using namespace detail;

Stream::Stream(const Device& device) : Stream(std::make_shared<Timeline>(open_device(device))) {}

Stream Stream::borrow(const Device& device, void* handle) {
  return Stream(std::make_shared<Timeline>(open_device(device), handle));
}

Stream Stream::synchronous() {
  auto timeline = std::make_shared<Timeline>(host_device());
  timeline->make_synchronous();
  return Stream(std::move(timeline));
}

std::uint64_t Stream::index() const { return Internal::timeline(*this).index(); }

Device Stream::device() const { return Internal::timeline(*this).device().device(); }

void Stream::synchronize() const { record().synchronize(); }

void Stream::wait_event(const Event& event) const {
  Timeline& timeline = Internal::timeline(*this);
  const std::shared_ptr<Operation>& awaited = Internal::operation(event);
  if (awaited->device() && awaited->device() != &timeline.device()) {
    fail(ErrorCode::DeviceMismatch, "wait_event: the event is on ", awaited->device()->device(),
         " but the stream is on ", timeline.device().device());
  }
  awaited->check_not_inherited();
  timeline.wait_for({&awaited, 1});
}

Event Stream::record() const { return Internal::make<Event>(Internal::timeline(*this).record()); }

void Stream::recover() const { Internal::timeline(*this).recover(); }

void* Stream::native_handle() const { return Internal::timeline(*this).share_native_handle(); }

TimedEvaluation Stream::timed(Task submit_work) const {
  if (!submit_work) fail(ErrorCode::InvalidArgument, "timed: the function is empty");
  return time_work(Internal::timeline(*this), [&] { submit_work(); });
}

std::string to_string(const Stream& stream) {
  return describe("Stream", [&] { return concat(stream.device(), ", ", stream.index()); });
}

}  // namespace ferry
