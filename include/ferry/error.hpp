#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#include <ferry/text.hpp>

#pragma GCC visibility push(default)

namespace ferry {

/// The kind of an `Error`. Where a comment says that a call throws `Io`, for example, the call
/// throws an `Error` with that code.
enum class ErrorCode : std::uint8_t {
  InvalidArgument,  ///< The arguments make no sense, or disagree with each other.
  OutOfRange,       ///< An offset, size, axis or index lies outside what it refers to.
  OutOfMemory,      ///< A limit was reached. The library stays usable.
  Unsupported,      ///< The device or the dtype cannot do this.
  NoDevice,         ///< The device is absent or would not open.
  DeviceMismatch,   ///< The stream, event or memory belongs to another device.
  UsageViolation,   ///< The memory is read-only, lacks a usage flag or is hidden from the host.
  InvalidState,     ///< An object was used after a move or a `fork`, or a wait could never end.
  Io,               ///< A file could not be opened, read or written.
  BadFormat,        ///< A file is not a valid checkpoint.
  DeviceLost,       ///< The device has failed for good.
  TaskFailed,       ///< A user's function threw.
  Cancelled,        ///< A stop token ended the work.
};

/// The exception that the library throws. Its message names the operation and the values concerned.
class Error : public std::runtime_error {
 public:
  /// Makes an error, as a custom back end or `Source` does to report a failure.
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}

  /// Makes an error that also carries an `errno` value.
  Error(ErrorCode code, const std::string& message, int error_number)
      : std::runtime_error(message), code_(code), error_number_(error_number) {}

  /// Returns the kind of error.
  [[nodiscard]] ErrorCode code() const noexcept { return code_; }
  /// Returns the `errno` value that caused an `Io` error, or 0 if there is none.
  [[nodiscard]] int error_number() const noexcept { return error_number_; }

 private:
  ErrorCode code_;
  int error_number_ = 0;
};

/// Returns the name of the code.
[[nodiscard]] std::string to_string(ErrorCode code);
/// Returns the name of the error's code, followed by its message.
[[nodiscard]] std::string to_string(const Error& error);

}  // namespace ferry

#pragma GCC visibility pop
