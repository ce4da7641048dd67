#include <ferry/event.hpp>

#include "runtime/internal.hpp"
#include "transfer/task.hpp"

namespace ferry {
namespace detail {
namespace {

/// Runs an event's callback. The operation has no device, so that it runs even if the event's
/// device has been lost.
class CompletionCall final : public Operation {
 public:
  CompletionCall(Event event, Event::Callback callback) noexcept
      : Operation(nullptr, Lane::Blocking),
        event_(std::move(event)),
        callback_(std::move(callback)) {}

 private:
  void execute() override {
    call_user("a callback", [this] { callback_(event_.status()); });
  }
  void release(const Failure& /*failure*/) noexcept override {
    callback_.reset();
    event_ = Event();
  }
  const char* describe(trace::Arguments& /*details*/) const override { return "callback"; }

  Event event_;
  Event::Callback callback_;
};

}  // namespace
}  // namespace detail

Event Event::on_complete(Callback callback) const {
  using namespace detail;
  if (!callback) fail(ErrorCode::InvalidArgument, "on_complete: the function is empty");
  Operation& awaited = *Internal::operation(*this);
  auto call = std::make_shared<CompletionCall>(*this, std::move(callback));
  call->prepare();
  call->follow(awaited, Link::Order);
  Operation::start(call);
  return Event(std::move(call));
}

}  // namespace ferry
