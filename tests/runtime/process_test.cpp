// Threads, fork and exit.

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <optional>
#include <thread>

#include <sys/wait.h>
#include <unistd.h>

#include "support/support.hpp"
#include "test_device/native_stream.hpp"
#include "test_device/test_device.hpp"

namespace ferry::testing {
namespace {

using enum ErrorCode;

/// Runs `body` in a forked child, and says whether its expectations held.
bool passes_in_child(const std::function<void()>& body) {
  static_cast<void>(std::fflush(nullptr));
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    body();
    static_cast<void>(std::fflush(nullptr));
    _exit(::testing::Test::HasFailure() ? 1 : 0);
  }
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}

/// Polls for a state that threads reach by themselves.
bool eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::yield();
  }
  return true;
}

/// The state of each of the library's threads, and how often each has been switched out.
std::string library_threads() {
  std::string lines;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::ifstream status(task.path() / "status");
    std::string line;
    if (!std::getline(status, line) || line.find("ferry-") == std::string::npos) continue;
    while (std::getline(status, line)) {
      if (line.starts_with("State") || line.find("ctxt_switches") != std::string::npos)
        lines += line;
    }
  }
  return lines;
}

TEST(Threads, IdleOnesSleepAndAreNotWoken) {
  if (!process_status("Threads")) GTEST_SKIP() << "skipped: there is no /proc";
  const Stream stream(Device::cpu());
  fill(allocate(Device::cpu(), 8 * MiB), 0, stream);
  stream.submit([] {}).synchronize();
  EXPECT_TRUE(eventually([] {
    const std::string before = library_threads();
    std::this_thread::sleep_for(std::chrono::milliseconds(200));  // Time for any timer to fire.
    return before.find("sleeping") != std::string::npos &&
           before.find("running") == std::string::npos && before == library_threads();
  }));
}

TEST(Threads, BlockedTasksGetOneEachUpToALimit) {
  if (is_sanitized()) GTEST_SKIP() << "skipped: a sanitizer's threads are too large";
  constexpr int limit = 1024;
  std::atomic<int> running = 0;
  std::atomic<bool> released = false;
  std::vector<Event> events;
  events.reserve(limit + 50);
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < limit + 50; ++i) {
    events.push_back(Stream(Device::cpu()).submit([&] {
      ++running;
      released.wait(false);
    }));
  }
  EXPECT_TRUE(eventually([&] { return running >= limit; }));
  // Each step of growth has waited for the tasks to stand still. A slow machine only waits longer.
  const std::size_t steps = limit / (2 * worker_threads() + 16);
  EXPECT_GE(std::chrono::steady_clock::now() - start, steps / 2 * std::chrono::milliseconds(10));
  EXPECT_TRUE(stays_pending(events.back()));
  EXPECT_EQ(running, limit);
  released = true;
  released.notify_all();
  for (const Event& event : events) event.synchronize();
}

TEST(Threads, TenThousandStreamsLeaveNothingBehind) {
  const std::optional<std::size_t> before = process_status("Threads");
  if (!before) GTEST_SKIP() << "skipped: there is no /proc";
  const auto [device, knobs] = make_test_device(Abilities::Blocking);
  {
    std::vector<Stream> streams;
    streams.reserve(10000);
    for (int i = 0; i < 10000; ++i) streams.emplace_back(i % 2 == 0 ? device : Device::cpu());
    EXPECT_LE(process_status("Threads"), before);
    for (const Stream& stream : streams) stream.submit([] {});
    for (const Stream& stream : streams) stream.synchronize();
  }
  EXPECT_TRUE(
      eventually([&] { return process_status("Threads") <= *before + worker_threads() + 3; }));
  trim(device);
  EXPECT_EQ(knobs.queues, 0);
}

TEST(Fork, TheChildMakesNewCpuStreamsAndIsRefusedOldOnes) {
  const Device cpu = Device::cpu();
  const Stream inherited = cpu.default_stream();
  const Buffer settled = buffer_of(cpu, pattern(4 * MiB));
  const Buffer busy = allocate(cpu, 8);
  const Gate gate(inherited, {}, {busy});
  gate.await_entry();
  EXPECT_TRUE(passes_in_child([&] {
    EXPECT_TRUE(throws(InvalidState, [&] { inherited.submit([] {}); }, {"fork"}));
    EXPECT_TRUE(throws(InvalidState, [&] { inherited.synchronize(); }, {"fork"}));
    EXPECT_TRUE(fails(gate.event(), InvalidState, {"fork"}));
    EXPECT_TRUE(throws(InvalidState, [&] { read(busy); }, {"fork"}));
    const Buffer fresh = allocate(cpu, 4 * MiB);
    copy(fresh, settled, cpu.default_stream());
    cpu.default_stream().submit([] {}).synchronize();
    EXPECT_TRUE(same_bytes(read(fresh), pattern(4 * MiB)));
  }));
  gate.open();
  inherited.synchronize();
}

TEST(Fork, TheChildNeverCallsTheDriver) {
  const TestDevice made = make_test_device(Abilities::Full);
  struct Handles {
    Stream stream;
    Buffer idle;
    TimedEvaluation timing;
    PinToken token;
  };
  const Stream stream(made.device);
  std::optional<Handles> handles{{Stream(made.device), allocate(made.device, 8 * MiB),
                                  stream.timed([] {}),
                                  pin(allocate(Device::cpu(), 8), made.device)}};
  const Buffer source = buffer_of(made.device, pattern(64));
  const Buffer target = allocate(made.device, 64);
  auto stalled = static_cast<NativeStream*>(stream.native_handle())->stall();
  const Event pending = copy(target, source, stream);

  EXPECT_TRUE(passes_in_child([&] {
    const std::size_t calls = made.knobs.calls;
    EXPECT_TRUE(throws(InvalidState, [&] { Stream{made.device}; }, {"fork"}));
    EXPECT_TRUE(throws(InvalidState, [&] { allocate(made.device, 8); }, {"fork"}));
    EXPECT_TRUE(throws(InvalidState, [&] { trim(made.device); }, {"fork"}));
    EXPECT_TRUE(throws(InvalidState,
                       [&] { copy(allocate(Device::cpu(), 64), source, Stream(Device::cpu())); },
                       {"fork"}));
    EXPECT_TRUE(fails(pending, InvalidState, {"fork"}));
    handles.reset();
    EXPECT_EQ(made.knobs.calls, calls);
  }));
  stalled.reset();
  EXPECT_EQ(read(target), pattern(64));
}

[[noreturn]] void exit_while_busy() {
  alarm(60);
  // Made before the library's own state, and so destroyed after it would be.
  static struct Statics {
    std::vector<Stream> streams;
    std::optional<Buffer> buffer;
    ~Statics() { fill(*buffer, 1, streams[0]).synchronize(); }
  } statics;
  statics.streams.emplace_back(Device::cpu());
  statics.buffer = allocate(Device::cpu(), MiB);
  for (const Device& device : {Device::cpu(), make_test_device(Abilities::Full).device}) {
    const Stream& stream = statics.streams.emplace_back(device);
    const Buffer buffer = allocate(device, 16 * MiB);
    for (int i = 0; i < 200; ++i) fill(buffer, i, stream);
    Stream(device).submit([] { pause(); });
  }
  std::exit(7);
}

TEST(Exit, WorkInFlightAndStaticHandlesDoNoHarm) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(exit_while_busy(), ::testing::ExitedWithCode(7), "");
}

}  // namespace
}  // namespace ferry::testing
