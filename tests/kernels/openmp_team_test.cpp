// These use GCC's real OpenMP runtime. It can be loaded only once, so each has a process of its
// own.

#include "kernels/openmp_team.hpp"

#include <array>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <iostream>
#include <thread>

#include <dlfcn.h>
#include <gtest/gtest.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/threads.hpp"
#include "kernels/bytes.hpp"
#include "kernels/fixtures.hpp"

namespace ferry::kernels {
namespace {

void require(bool holds, const char* what) {
  if (holds) return;
  std::cerr << "not so: " << what << '\n';
  std::_Exit(1);
}

/// `policy` is "active" for threads that spin between regions, or "passive" for ones that sleep.
void load_openmp(const char* policy) {
  setenv("OMP_NUM_THREADS", "2", 1);
  setenv("OMP_WAIT_POLICY", policy, 1);
  require(dlopen("libgomp.so.1", RTLD_NOW | RTLD_GLOBAL) != nullptr, "libgomp is installed");
}

/// Runs a parallel region, as an operator of PyTorch does.
void start_team() {
  using Parallel = void (*)(void (*)(void*), void*, unsigned, unsigned);
  reinterpret_cast<Parallel>(dlsym(RTLD_DEFAULT, "GOMP_parallel"))([](void*) {}, nullptr, 0, 0);
}

/// Whether any of `calls` calls ran on a team, each of whose members must then have run once.
bool runs_on_team(std::size_t most_threads, int calls = 2000) {
  for (int i = 0; i < calls; ++i) {
    std::array<std::atomic<int>, 2> runs{};
    const bool ran = run_on_openmp_team(most_threads, [&](std::size_t member) { ++runs[member]; });
    require(runs[0] == int{ran} && runs[1] == int{ran}, "all members run, or none");
    if (ran) return true;
  }
  return false;
}

/// On a busy machine, a spinning thread may long be waiting for a core.
template <class Condition>
bool comes_true(Condition condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  while (std::chrono::steady_clock::now() < deadline) {
    if (condition()) return true;
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
  return false;
}

void start_busy_thread() {
  static std::atomic<unsigned> spins;
  std::thread([] {
    for (;;) ++spins;
  }).detach();
  require(comes_true([] { return spins > 0; }), "the thread starts");
}

void start_spinning_team() {
  load_openmp("active");
  start_team();
  require(comes_true([] { return runs_on_team(2); }), "the team gets work");
}

class OpenMpDeathTest : public testing::Test {
 protected:
  void SetUp() override {
    if (dlsym(RTLD_DEFAULT, "__tsan_init")) GTEST_SKIP() << "TSan cannot see libgomp's barriers";
    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof cores, &cores) != 0 || CPU_COUNT(&cores) < 2) {
      GTEST_SKIP() << "no team spins beside its caller on one core";
    }
    GTEST_FLAG_SET(death_test_style, "threadsafe");
  }

  static void in_new_process(void (*body)()) {
    EXPECT_EXIT((body(), std::_Exit(0)), testing::ExitedWithCode(0), "");
  }
};

TEST_F(OpenMpDeathTest, ASpinningTeamMakesTheCopy) {
  in_new_process([] {
    start_spinning_team();
    static const KernelSet& real = supported_kernel_sets().back();
    static const detail::ThreadId member = detail::other_threads().at(0);
    static std::atomic<bool> member_has_copied;
    KernelSet watched = real;
    watched.copy = [](auto... arguments) noexcept {
      if (detail::this_thread_id() == member) member_has_copied = true;
      real.copy(arguments...);
    };
    const auto copy_with_the_member = [&, seed = 0U]() mutable {
      constexpr std::size_t size = 1'000'003;
      GuardedBytes src(size, 3, ++seed);
      GuardedBytes dst(size, 5, 0);
      copy_bytes({&watched, 2, 2048, 0, 2048}, dst.data(), src.data(), size);
      require(std::equal(src.data(), src.data() + size, dst.data()), "the bytes arrive");
      return member_has_copied.load();
    };
    require(comes_true(copy_with_the_member), "the team's other member takes a part");
  });
}

TEST_F(OpenMpDeathTest, NoTeamIsStarted) {
  in_new_process([] {
    require(!runs_on_team(2), "nothing runs with no runtime");
    load_openmp("active");
    require(!runs_on_team(2), "nothing runs with no team");
    require(detail::other_threads().empty(), "no thread is started");
  });
}

TEST_F(OpenMpDeathTest, ASleepingTeamIsLeftAlone) {
  in_new_process([] {
    load_openmp("passive");
    start_team();
    const detail::ThreadId member = detail::other_threads().at(0);
    const auto sleeps = [&] { return detail::state_of(member) == detail::ThreadState::Waiting; };
    require(comes_true([&] { return sleeps() && !runs_on_team(2) && sleeps(); }), "it sleeps on");
  });
}

TEST_F(OpenMpDeathTest, ABusyThreadThatIsNoMemberLeavesNoTeamBehind) {
  in_new_process([] {
    load_openmp("active");
    start_busy_thread();
    require(!runs_on_team(2), "nothing runs");
    require(comes_true([] { return detail::other_threads().size() == 1; }), "no member lives");
    start_team();
    require(comes_true([] { return runs_on_team(2, 1); }), "a later team is found all the same");
  });
}

TEST_F(OpenMpDeathTest, ATeamLargerThanTheThreadLimitIsNotUsed) {
  in_new_process([] {
    load_openmp("active");
    start_team();
    require(!runs_on_team(1), "nothing runs");
  });
}

TEST_F(OpenMpDeathTest, OtherThreadsAndForkedChildrenDoNotUseTheTeam) {
  in_new_process([] {
    start_spinning_team();
    std::thread([] { require(!runs_on_team(2), "nothing runs off the main thread"); }).join();
    const pid_t child = fork();
    if (child == 0) std::_Exit(runs_on_team(2) ? 1 : 0);
    int status = -1;
    require(waitpid(child, &status, 0) == child && status == 0, "nothing runs in the child");
  });
}

}  // namespace
}  // namespace ferry::kernels
