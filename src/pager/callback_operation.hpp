#pragma once

#include <memory>
#include <span>
#include <utility>

#include <ferry/stream.hpp>

#include "runtime/operation.hpp"
#include "runtime/timeline.hpp"

namespace ferry::detail {

/// A barrier that calls a function, and drops it, when its turn has come, whether or not the work
/// before it has failed. The function neither throws nor blocks.
class CallbackOperation final : public Operation {
 public:
  /// One for a stream.
  CallbackOperation(const Timeline& timeline, Stream::Task function)
      : Operation(timeline, timeline.barrier_lane()), function_(std::move(function)) {
    allow_eager();
  }
  /// One on no stream.
  explicit CallbackOperation(Stream::Task function) noexcept
      : Operation(nullptr), function_(std::move(function)) {}

  /// Starts one that follows `earlier`, and shares none of its failures.
  static void start_after(const std::shared_ptr<CallbackOperation>& self,
                          std::span<const std::shared_ptr<Operation>> earlier) noexcept {
    for (const auto& operation : earlier) {
      // With no memory to note the order, it is kept by waiting.
      if (attempt([&] { self->follow(*operation, Link::Order); })) {
        attempt([&] { operation->wait(); });
      }
    }
    start(self);
  }

  /// Public, for one that could not be submitted.
  void release(const Failure& /*failure*/) noexcept override {
    if (function_) function_();
    function_.reset();
  }

 private:
  [[nodiscard]] bool drains_queue() const noexcept override { return true; }

  Stream::Task function_;
};

inline std::shared_ptr<Operation> after(std::span<const std::shared_ptr<Operation>> earlier,
                                        Stream::Task function = {}) {
  auto callback = std::make_shared<CallbackOperation>(std::move(function));
  CallbackOperation::start_after(callback, earlier);
  return callback;
}

}  // namespace ferry::detail
