#pragma once

namespace ferry::detail {

/// Keeps the library's threads out of the drivers and libcurl during process exit, when calls to
/// them may crash. Whatever has not been freed by then is left to the operating system.
class ExitGate {
 public:
  /// Registers an exit handler that closes the gate. Exit handlers run in reverse order, so call
  /// this after starting a driver, and the gate closes before the driver shuts down.
  static void install() noexcept;

  /// Whether the exit handler has finished waiting, so that exit goes on even if threads are still
  /// inside a driver.
  [[nodiscard]] static bool is_abandoned() noexcept;

  /// Lets this thread call a driver until the object is destroyed. Throws `DeviceLost` if the gate
  /// has closed.
  ExitGate();
  ExitGate(const ExitGate&) = delete;
  ExitGate& operator=(const ExitGate&) = delete;
  ~ExitGate();
};

}  // namespace ferry::detail
