#include "base/exit_gate.hpp"

#include <atomic>
#include <chrono>
#include <cstdlib>

#include "base/error.hpp"
#include "base/parking.hpp"
#include "base/process.hpp"

namespace ferry::detail {
namespace {

/// How long exit waits for threads inside a driver. A thread may be waiting for a kernel that never
/// ends, and must not keep the process alive.
constexpr std::chrono::milliseconds longest_exit_wait{500};

constinit std::atomic<bool> closed = false;
constinit std::atomic<bool> abandoned = false;
constinit std::atomic<int> threads_inside = 0;

void leave() noexcept {
  if (--threads_inside == 0 && closed) unpark_all(&closed);
}

void close_gate() noexcept {
  if (closed.exchange(true)) return;
  park_until(&closed, [] { return threads_inside == 0; }, Clock::now() + longest_exit_wait);
  abandoned = true;
}

}  // namespace

void ExitGate::install() noexcept {
  static const ForkStamp fork_stamp;
  std::atexit([] {
    if (!fork_stamp.inherited()) close_gate();
  });
}

bool ExitGate::is_abandoned() noexcept { return abandoned; }

ExitGate::ExitGate() {
  ++threads_inside;
  if (!closed) return;
  leave();
  fail(ErrorCode::DeviceLost, "the process is exiting, and the driver has shut down");
}

ExitGate::~ExitGate() { leave(); }

}  // namespace ferry::detail
