#include "backends/webgpu/errors.hpp"

#include <array>
#include <cstdio>
#include <sstream>
#include <utility>

namespace ferry::webgpu {
namespace {

// wgpu-native aborts on a scope for internal errors, and counts them as validation errors.
constexpr std::array filters{WGPUErrorFilter_Validation, WGPUErrorFilter_OutOfMemory};

thread_local ErrorTrap* innermost = nullptr;

[[noreturn]] void fail_with(WGPUErrorType type, const std::string& message) {
  // Only a device's creator can set a callback for its loss, so a loss is recognised by the
  // message.
  if (message.find("device is lost") != std::string::npos) {
    detail::fail(ErrorCode::DeviceLost, "the WebGPU device has been lost or destroyed");
  }
  // wgpu-native reports most failed allocations as validation errors.
  if (type == WGPUErrorType_OutOfMemory || message.find("Not enough memory") != std::string::npos) {
    detail::fail(ErrorCode::OutOfMemory, "the WebGPU device is out of memory");
  }
  detail::fail(ErrorCode::InvalidState, "WebGPU refused a call: ", message);
}

}  // namespace

std::string one_line(WGPUStringView report) {
  std::istringstream lines{std::string(text_of(report))};
  std::string joined;
  for (std::string line; std::getline(lines >> std::ws, line);) {
    if (line == "Validation Error" || line == "Caused by:") continue;
    joined += joined.empty() ? line : ": " + line;
  }
  return joined;
}

ErrorTrap::ErrorTrap(const Api& api, WGPUDevice device, Method method) noexcept
    : api_(api), device_(device), method_(method), outer_(std::exchange(innermost, this)) {
  push_scopes();
}

ErrorTrap::~ErrorTrap() {
  pop_scopes();
  innermost = outer_;
}

detail::Failure ErrorTrap::take() noexcept {
  pop_scopes();
  push_scopes();
  return std::exchange(first_, nullptr);
}

WGPUUncapturedErrorCallbackInfo ErrorTrap::handler() noexcept {
  return {.callback = [](const WGPUDevice* device, WGPUErrorType type, WGPUStringView message,
                         void* /*first*/, void* /*second*/) noexcept {
    if (innermost == nullptr) {
      // The error is from the user's own call outside any launch, so no event can carry it.
      const std::string_view text = text_of(message);
      std::fprintf(stderr, "ferry: uncaptured WebGPU error: %.*s\n", static_cast<int>(text.size()),
                   text.data());  // NOLINT(bugprone-suspicious-stringview-data-usage)
    } else if (innermost->device_ == *device) {
      innermost->record(type, message);
    }
  }};
}

void ErrorTrap::push_scopes() noexcept {
  if (method_ != Method::Scopes) return;
  for (const WGPUErrorFilter filter : filters) api_.push_error_scope(device_, filter);
}

void ErrorTrap::pop_scopes() noexcept {
  if (method_ != Method::Scopes) return;
  // wgpu-native calls back before it returns.
  const WGPUPopErrorScopeCallbackInfo popped{
      .mode = WGPUCallbackMode_AllowSpontaneous,
      .callback =
          [](WGPUPopErrorScopeStatus /*status*/, WGPUErrorType type, WGPUStringView message,
             void* trap, void* /*second*/) noexcept {
            if (type != WGPUErrorType_NoError) static_cast<ErrorTrap*>(trap)->record(type, message);
          },
      .userdata1 = this};
  for (std::size_t i = 0; i < filters.size(); ++i) api_.pop_error_scope(device_, popped);
}

void ErrorTrap::record(WGPUErrorType type, WGPUStringView message) noexcept {
  if (!first_) first_ = detail::attempt([&] { fail_with(type, one_line(message)); });
}

}  // namespace ferry::webgpu
