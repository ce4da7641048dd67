#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <utility>

#include "cuda_sim/driver/call.hpp"

namespace ferry::sim {
namespace {

/// Runs `action(Driver&)` under the lock, and wakes waiting threads to check their conditions.
template <class Action>
auto with_driver(Action action) {
  Process& process = Process::get();
  const std::lock_guard lock(process.mutex);
  process.changed.notify_all();
  return action(*process.driver);
}

template <class Action>
auto with_stream(CUstream handle, Action action) {
  Call call({"control"});
  try {
    return action(call.scheduler, *call.stream(handle));
  } catch (const Refusal& refusal) {
    throw std::invalid_argument(refusal.reason);
  }
}

auto visible_thread_state() {
  const Call call({"control"});
  return std::pair(call.thread.stack, call.thread.capture_mode);
}

}  // namespace

Profile initial_profile() { return Process::get().environment.profile; }
Behaviour initial_behaviour() { return Process::get().environment.behaviour; }

void restart(const Profile& profile, const Behaviour& behaviour) {
  with_driver([&](const Driver& old) {
    if (old.counters.blocked_threads > 0) {
      std::fputs("simulated CUDA: restart while a thread waits in the driver\n", stderr);
      std::abort();
    }
    Process::get().driver = std::make_unique<Driver>(profile, behaviour);
  });
}

void reset(const Behaviour& behaviour) {
  with_driver([&](Driver& driver) {
    driver.set_behaviour(behaviour);
    driver.scheduler.set_all_held(false);
    driver.call_faults = {};
    driver.operation_faults = {};
    const Counters old = std::exchange(driver.counters, {});
    driver.counters.device_bytes = old.device_bytes;
    driver.counters.managed_bytes = old.managed_bytes;
    driver.counters.pinned_bytes = old.pinned_bytes;
    driver.counters.blocked_threads = old.blocked_threads;
  });
}

void set_behaviour(const Behaviour& behaviour) {
  with_driver([&](Driver& driver) { driver.set_behaviour(behaviour); });
}

void begin_shutdown() {
  with_driver([](Driver& driver) {
    if (driver.phase == Driver::Phase::Initialized) driver.phase = Driver::Phase::ShuttingDown;
  });
}

std::vector<CUstream> streams() {
  return with_driver([](const Driver& driver) {
    std::vector<CUstream> handles;
    for (const auto& [handle, stream] : driver.scheduler.streams()) {
      if (stream->kind == Stream::Kind::Created && !stream->destroyed) handles.push_back(handle);
    }
    return handles;
  });
}

void hold(CUstream stream) {
  with_stream(stream, [](Scheduler&, Stream& found) { found.gate = found.done; });
}

void release(CUstream stream) {
  with_stream(stream, [](Scheduler&, Stream& found) { found.gate = never; });
}

bool step(CUstream stream) {
  return with_stream(stream, [](Scheduler& scheduler, Stream& held) {
    const auto markers_after = [&](std::uint64_t number) {
      while (number < held.queued && held.operation(number + 1).kind == Operation::Kind::Marker) {
        ++number;
      }
      return number;
    };
    const std::uint64_t work = markers_after(held.done) + 1;
    if (work > held.queued) return false;
    held.gate = markers_after(work);
    scheduler.pursue(Frontier(held.operation(held.gate).frontier));
    held.gate = held.done;
    return held.done >= work;
  });
}

void hold_all() {
  with_driver([](Driver& driver) { driver.scheduler.set_all_held(true); });
}

void release_all() {
  with_driver([](Driver& driver) { driver.scheduler.set_all_held(false); });
}

void fail_call(const Fault& fault) {
  with_driver([&](Driver& driver) { driver.call_faults.faults.push_back(fault); });
}

void fail_operation(const Fault& fault) {
  with_driver([&](Driver& driver) { driver.operation_faults.faults.push_back(fault); });
}

std::vector<Violation> take_violations() {
  return with_driver([](Driver&) { return std::exchange(violation_log().unclaimed, {}); });
}

std::vector<std::string> holdings() {
  return with_driver([](const Driver& driver) { return driver.holdings(); });
}

void report_leaks() {
  with_driver([](const Driver& driver) { driver.report_leaks(); });
}

void check_restores_thread(const std::function<void()>& action) {
  const auto before = visible_thread_state();
  action();
  if (visible_thread_state() == before) return;
  with_driver([](Driver&) {
    violation_log().add(Rule::Restore, "check_restores_thread",
                        "the thread's contexts or capture mode have changed");
  });
}

Counters counters() {
  return with_driver([](const Driver& driver) { return driver.counters; });
}

void wait_until(const std::function<bool(const Counters&)>& condition) {
  Process& process = Process::get();
  std::unique_lock lock(process.mutex);
  process.changed.wait(lock, [&] { return condition(process.driver->counters); });
}

}  // namespace ferry::sim
