#include "signals.hpp"

#include <atomic>

namespace ferry::cli {
namespace {

struct HeldSignal {
  [[nodiscard]] static bool stop_requested() noexcept { return number != 0; }

  static inline std::atomic<int> number = 0;
};

}  // namespace

DeferredSignals::DeferredSignals() noexcept {
  for (auto& [number, earlier] : handlers_) {
    earlier = std::signal(number, [](int caught) { HeldSignal::number = caught; });
    if (earlier == SIG_IGN) static_cast<void>(std::signal(number, SIG_IGN));
  }
}

DeferredSignals::~DeferredSignals() {
  for (const auto& [number, earlier] : handlers_) static_cast<void>(std::signal(number, earlier));
  if (HeldSignal::number != 0) static_cast<void>(std::raise(HeldSignal::number));
}

StopToken DeferredSignals::stop_token() { return HeldSignal(); }

}  // namespace ferry::cli
