#pragma once

#include <memory>
#include <span>
#include <utility>

#include <ferry/stream.hpp>

#include "runtime/operation.hpp"
#include "runtime/timeline.hpp"

namespace ferry::detail {

/// A barrier that calls a function and then destroys it, once the earlier work has ended, even if
/// that work failed. The function must not throw or block.
class CallbackOperation final : public Operation {
 public:
  /// Makes an operation to be submitted to `timeline`.
  CallbackOperation(const Timeline& timeline, Stream::Task function)
      : Operation(timeline, timeline.barrier_lane()), function_(std::move(function)) {
    allow_eager();
  }
  /// Makes an operation that is on no stream.
  explicit CallbackOperation(Stream::Task function) noexcept
      : Operation(nullptr), function_(std::move(function)) {}

  /// Starts `self` after all of `earlier`, without inheriting their failures.
  static void start_after(const std::shared_ptr<CallbackOperation>& self,
                          std::span<const std::shared_ptr<Operation>> earlier) noexcept {
    for (const auto& operation : earlier) {
      // If there is no memory to record the dependency, this thread waits for the operation
      // instead.
      if (attempt([&] { self->follow(*operation, Link::Order); })) {
        attempt([&] { operation->wait(); });
      }
    }
    start(self);
  }

  /// Calls the function. It is public so that a caller can run an operation that it could not
  /// submit.
  void release(const Failure& /*failure*/) noexcept override {
    if (function_) function_();
    function_.reset();
  }

 private:
  [[nodiscard]] bool drains_queue() const noexcept override { return true; }

  Stream::Task function_;
};

/// Returns an operation that calls `function` and completes once all of `earlier` have ended. It
/// does not inherit their failures.
inline std::shared_ptr<Operation> after(std::span<const std::shared_ptr<Operation>> earlier,
                                        Stream::Task function = {}) {
  auto callback = std::make_shared<CallbackOperation>(std::move(function));
  CallbackOperation::start_after(callback, earlier);
  return callback;
}

}  // namespace ferry::detail
