#pragma once

#include <array>
#include <csignal>
#include <utility>

#include <ferry/stop_token.hpp>

namespace ferry::cli {

/// Defers SIGINT, SIGTERM and SIGHUP until it is destroyed, so that unfinished files can be removed
/// first. A signal that the caller ignores, as `nohup` does, stays ignored.
class DeferredSignals {
 public:
  DeferredSignals() noexcept;
  DeferredSignals(const DeferredSignals&) = delete;
  DeferredSignals& operator=(const DeferredSignals&) = delete;
  ~DeferredSignals();

  /// Returns a token that asks to stop once a signal has been deferred.
  [[nodiscard]] static StopToken stop_token();

 private:
  std::array<std::pair<int, void (*)(int)>, 3> handlers_{
      {{SIGINT, {}}, {SIGTERM, {}}, {SIGHUP, {}}}};
};

}  // namespace ferry::cli
