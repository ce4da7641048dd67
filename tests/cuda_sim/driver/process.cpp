#include "cuda_sim/driver/process.hpp"

#include <atomic>
#include <cstdio>
#include <cstdlib>

#include "cuda_sim/driver/violations.hpp"

namespace ferry::sim {
namespace {

constexpr int violation_exit_status = 70;

std::atomic<bool> started = false;

void end_thread(void* key) {
  Process& process = Process::get();
  const std::lock_guard lock(process.mutex);
  Driver& driver = *process.driver;
  const auto thread = driver.threads.extract(key);
  if (!thread) return;
  report_pushed_contexts(thread.mapped(), "thread exit");
  for (const auto& [context, stream] : thread.mapped().own_streams) {
    driver.capturing.erase(stream);
    driver.scheduler.destroy(*driver.scheduler.find(stream));
  }
}

void enter_child() {
  Process& process = Process::get();
  Driver& driver = *process.driver;
  if (driver.phase == Driver::Phase::Initialized) driver.phase = Driver::Phase::Forked;
  driver.counters.blocked_threads = 0;
  violation_log().unclaimed.clear();
  // The old condition variable counts waiters that do not exist in the child.
  std::construct_at(&process.changed);
  process.mutex.unlock();
}

void print(const Counters& counters) {
  const std::string line =
      text("simulated CUDA: calls=", counters.calls, " operations=", counters.operations,
           " faults_injected=", counters.faults_injected, " allocations=", counters.allocations,
           " pinning_calls=", counters.pinning_calls,
           " device_synchronizations=", counters.device_synchronizations,
           " copy_submissions=", counters.copy_submissions,
           " pageable_copies=", counters.pageable_copies, " bytes_copied=", counters.bytes_copied,
           " kernel_launches=", counters.kernel_launches,
           " most_copies_in_flight=", counters.most_copies_in_flight, "\n");
  std::fputs(line.c_str(), stderr);
}

// The loader runs this after every exit handler and static destructor of the program.
[[gnu::destructor]] void give_verdict() {
  if (!started) return;
  Process& process = Process::get();
  const std::lock_guard lock(process.mutex);
  if (process.driver->phase != Driver::Phase::Forked) {
    if (process.environment.report_leaks) process.driver->report_leaks();
    if (process.environment.print_counters) print(process.driver->counters);
  }
  const std::vector<Violation>& unclaimed = violation_log().unclaimed;
  if (unclaimed.empty()) return;
  std::fprintf(stderr, "simulated CUDA: failing for %zu unclaimed violations, the first being\n",
               unclaimed.size());
  print(unclaimed.front());
  std::fflush(nullptr);
  std::_Exit(violation_exit_status);
}

}  // namespace

Process::Process() : driver(std::make_unique<Driver>(environment.profile, environment.behaviour)) {
  driver->call_faults.faults = environment.call_faults;
  driver->operation_faults.faults = environment.operation_faults;
  pthread_key_create(&thread_key_, end_thread);
  pthread_atfork([] { get().mutex.lock(); }, [] { get().mutex.unlock(); }, enter_child);
  started = true;
}

Process& Process::get() {
  static auto* const process = new Process;
  return *process;
}

ThreadState& Process::thread() const {
  // The state itself is not thread-local, because it would then be destroyed before exit handlers
  // run.
  thread_local const char key = 0;
  pthread_setspecific(thread_key_, &key);
  return driver->threads[&key];
}

void Process::shut_down_at_exit() {
  [[maybe_unused]] static const int once = std::atexit(begin_shutdown);
}

}  // namespace ferry::sim
