#pragma once

#include <atomic>
#include <memory>
#include <optional>

#include <ferry/error.hpp>

#include "gil.hpp"

namespace ferry::python {

/// Python's `StopToken`: a flag that its copies share, and that is read without the GIL.
class StopFlag {
 public:
  void request_stop() const noexcept { *flag_ = true; }
  [[nodiscard]] bool stop_requested() const noexcept { return *flag_; }

 private:
  std::shared_ptr<std::atomic<bool>> flag_ = std::make_shared<std::atomic<bool>>(false);
};

/// Stops work when the caller's token says so, or when the wait for it is interrupted.
struct Cancellation {
  [[nodiscard]] bool stop_requested() const noexcept {
    return interrupted.stop_requested() || (given && given->stop_requested());
  }

  std::optional<StopFlag> given;
  StopFlag interrupted = {};
};

/// A stop token for a blocking call that polls it on the calling thread, with the GIL released.
/// Each poll runs Python's signal handlers. It asks to stop when `given` does, or when a handler
/// raises, and stores the handler's exception in `raised`.
struct SignalWatch {
  [[nodiscard]] bool stop_requested() const {
    if (is_main_thread()) {
      const nb::gil_scoped_acquire held;
      if (PyErr_CheckSignals() != 0) raised->emplace();
    }
    return raised->has_value() || (*given && (*given)->stop_requested());
  }

  const std::optional<StopFlag>* given;
  std::optional<nb::python_error>* raised;
};

/// Calls `function` with a `SignalWatch` and without the GIL. If a signal handler's exception
/// stopped the function, raises that exception.
template <class Function>
auto with_signal_watch(const std::optional<StopFlag>& given, Function function) {
  std::optional<nb::python_error> raised;
  try {
    const WithoutGil released;
    return function(SignalWatch{&given, &raised});
  } catch (const Error&) {
    if (raised) throw std::move(*raised);
    throw;
  }
}

}  // namespace ferry::python
