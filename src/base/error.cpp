#include "base/error.hpp"

#include <new>

namespace ferry {

std::string to_string(ErrorCode code) {
  return detail::name_of(code, {"InvalidArgument", "OutOfRange", "OutOfMemory", "Unsupported",
                                "NoDevice", "DeviceMismatch", "UsageViolation", "InvalidState",
                                "Io", "BadFormat", "DeviceLost", "TaskFailed", "Cancelled"});
}

std::string to_string(const Error& error) { return to_string(error.code()) + ": " + error.what(); }

namespace detail {
namespace {

// This error is made ahead of time, because it is needed when nothing more can be allocated. It is
// never destroyed, because work may still fail while the process exits.
const Error* const heap_exhausted =
    new Error(ErrorCode::OutOfMemory, "the process has run out of heap memory");

Error describe_current_exception() {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return *heap_exhausted;
  } catch (const std::exception& error) {
    return {ErrorCode::TaskFailed, error.what()};
  } catch (...) {
    return {ErrorCode::TaskFailed, "an exception that is not a std::exception"};
  }
}

}  // namespace

void throw_error(ErrorCode code, std::initializer_list<Piece> message) {
  throw Error(code, concat_pieces(message));
}

Failure current_failure() noexcept {
  try {
    return std::make_shared<const Error>(describe_current_exception());
  } catch (const std::bad_alloc&) {
    return {Failure(), heap_exhausted};
  }
}

}  // namespace detail
}  // namespace ferry
