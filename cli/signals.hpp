#pragma once

#include <array>
#include <csignal>
#include <utility>

#include <ferry/stop_token.hpp>

namespace ferry::cli {

/// Holds back the signals that would end the process, until it is destroyed, so that what was being
/// written can be cleared up first. A signal that the caller ignores, as `nohup` does, stays
/// ignored.
class DeferredSignals {
 public:
  DeferredSignals() noexcept;
  DeferredSignals(const DeferredSignals&) = delete;
  DeferredSignals& operator=(const DeferredSignals&) = delete;
  ~DeferredSignals();

  /// Asks to stop once a signal has been held back.
  [[nodiscard]] static StopToken stop_token();

 private:
  std::array<std::pair<int, void (*)(int)>, 3> handlers_{
      {{SIGINT, {}}, {SIGTERM, {}}, {SIGHUP, {}}}};
};

}  // namespace ferry::cli
