#pragma once

#include <memory>

#include <ferry/error.hpp>

#include "base/text.hpp"

namespace ferry::detail {

[[noreturn, gnu::cold]] void throw_error(ErrorCode code, std::initializer_list<Piece> message);

/// Throws an `Error` whose message is the remaining arguments, printed one after another.
template <class... Pieces>
[[noreturn]] void fail(ErrorCode code, const Pieces&... message) {
  throw_error(code, {message...});
}

/// Throws an error of the same kind as `cause`, with another message.
template <class... Pieces>
[[noreturn]] void fail_again(const Error& cause, const Pieces&... message) {
  throw Error(cause.code(), concat(message...), cause.error_number());
}

/// A stored error, which all the work that inherits it shares. Null means success.
using Failure = std::shared_ptr<const Error>;

/// Returns the exception being handled as a failure. `std::bad_alloc` becomes `OutOfMemory`, and
/// any other exception that is not an `Error` becomes `TaskFailed`.
Failure current_failure() noexcept;

/// Calls `function` and returns what it threw, if anything.
template <class Function>
Failure attempt(Function&& function) noexcept {
  try {
    std::forward<Function>(function)();
    return nullptr;
  } catch (...) {
    return current_failure();
  }
}

inline void throw_if(const Failure& failure) {
  if (failure) throw Error(*failure);
}

[[noreturn]] inline void fail_moved_from(const char* type) {
  fail(ErrorCode::InvalidState, type, ": used after it was moved from");
}

/// Dereferences the state behind a public handle. Throws `InvalidState` if the handle was moved
/// from.
template <class Pointer>
auto& alive(const Pointer& state, const char* type) {
  if (!state) fail_moved_from(type);
  return *state;
}

}  // namespace ferry::detail
