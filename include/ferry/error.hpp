#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#include <ferry/text.hpp>

#pragma GCC visibility push(default)

namespace ferry {

enum class ErrorCode : std::uint8_t {
  InvalidArgument,  ///< The arguments make no sense, or disagree with each other.
  OutOfRange,       ///< An offset, size, axis or index lies outside what it refers to.
  OutOfMemory,      ///< A limit was reached. The library stays usable.
  Unsupported,      ///< The device or the dtype cannot do this.
  NoDevice,         ///< The device is absent or would not open.
  DeviceMismatch,   ///< The stream, event or memory belongs to another device.
  UsageViolation,   ///< The memory is read-only, lacks a usage flag or is hidden from the host.
  InvalidState,     ///< A moved-from object, a wait that could never end, or use after `fork`.
  Io,               ///< A file could not be opened, read or written.
  BadFormat,        ///< A file is not a valid checkpoint.
  DeviceLost,       ///< The device has failed for good.
  TaskFailed,       ///< A user's function threw.
  Cancelled,        ///< A stop token ended the work.
};

/// What the library throws. The message names the operation and the values concerned.
class Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}

  Error(ErrorCode code, const std::string& message, int error_number)
      : std::runtime_error(message), code_(code), error_number_(error_number) {}

  [[nodiscard]] ErrorCode code() const noexcept { return code_; }
  /// The `errno` behind an `Io` error, or 0 if there is none.
  [[nodiscard]] int error_number() const noexcept { return error_number_; }

 private:
  ErrorCode code_;
  int error_number_ = 0;
};

[[nodiscard]] std::string to_string(ErrorCode code);
[[nodiscard]] std::string to_string(const Error& error);

}  // namespace ferry

#pragma GCC visibility pop
