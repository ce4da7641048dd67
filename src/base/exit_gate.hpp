#pragma once

namespace ferry::detail {

/// Keeps our threads out of the drivers and libcurl while they shut down, when their calls may
/// crash. Whatever is not yet freed by then is left to the operating system.
class ExitGate {
 public:
  /// Has the gate close at exit. Exit handlers run in reverse, so calling this after a driver has
  /// started puts ours ahead of its own.
  static void install() noexcept;

  /// Whether exit has gone on without waiting for the threads that are still inside.
  [[nodiscard]] static bool is_abandoned() noexcept;

  /// Lets this thread call a driver until the destructor. Throws `DeviceLost` once it has closed.
  ExitGate();
  ExitGate(const ExitGate&) = delete;
  ExitGate& operator=(const ExitGate&) = delete;
  ~ExitGate();
};

}  // namespace ferry::detail
