#pragma once

#include "backends/webgpu/api.hpp"
#include "base/error.hpp"

namespace ferry::webgpu {

/// Catches the errors that this thread's calls to a device cause while it exists.
///
/// Error scopes belong to the device, so they also catch the errors of other threads. They are used
/// only on a device that the user made. On a device that we made, wgpu calls `handler` on the
/// thread that caused the error.
class ErrorTrap {
 public:
  enum class Method : bool { Handler, Scopes };

  ErrorTrap(const Api& api, WGPUDevice device, Method method) noexcept;
  ErrorTrap(const ErrorTrap&) = delete;
  ErrorTrap& operator=(const ErrorTrap&) = delete;
  ~ErrorTrap();

  /// The first error since the last call, if there was one.
  [[nodiscard]] detail::Failure take() noexcept;

  /// The callback for uncaptured errors, to put in the descriptor of a device that we make.
  static WGPUUncapturedErrorCallbackInfo handler() noexcept;

 private:
  void push_scopes() noexcept;
  void pop_scopes() noexcept;
  void record(WGPUErrorType type, WGPUStringView message) noexcept;

  const Api& api_;
  WGPUDevice device_;
  const Method method_;
  ErrorTrap* const outer_;
  detail::Failure first_;
};

/// Joins the lines of one of wgpu's error reports into one line.
std::string one_line(WGPUStringView report);

}  // namespace ferry::webgpu
