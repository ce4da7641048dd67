#pragma once

#include <memory>

#include <ferry/stream.hpp>

#include "runtime/operation.hpp"

namespace ferry::detail {

/// Calls a user's function, and turns whatever it throws into `TaskFailed`. So a user's exception
/// is never taken for the loss of a device.
template <class Function>
void call_user(const char* what, Function function) {
  if (const Failure failure = attempt(function)) {
    fail(ErrorCode::TaskFailed, what, " threw: ", failure->what());
  }
}

/// Returns an operation that runs some of the library's own work, which may block. The operation
/// fails with whatever `work` throws. The caller declares its accesses.
std::shared_ptr<Operation> make_blocking(const char* name, const Timeline& timeline,
                                         Stream::Task work);

/// These two check their arguments and return an operation that runs the user's function, to submit
/// to `timeline`.
std::shared_ptr<Operation> make_task(List<BufferView> reads, List<BufferView> writes,
                                     Stream::Task task, const Timeline& timeline);
std::shared_ptr<Operation> make_launch(List<BufferView> reads, List<BufferView> writes,
                                       Stream::Kernel kernel, const Timeline& timeline);

}  // namespace ferry::detail
