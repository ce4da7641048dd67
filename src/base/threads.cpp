#include "base/threads.hpp"

#ifdef __linux__

#include <ctime>
#include <fstream>
#include <memory>
#include <sstream>

#include <dirent.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/text.hpp"

namespace ferry::detail {

ThreadId this_thread_id() noexcept { return static_cast<ThreadId>(syscall(SYS_gettid)); }

bool is_main_thread() noexcept {
  thread_local const bool is_main = this_thread_id() == getpid();
  return is_main;
}

std::vector<ThreadId> other_threads() {
  std::vector<ThreadId> threads;
  const std::unique_ptr<DIR, int (*)(DIR*)> tasks(opendir("/proc/self/task"), closedir);
  const ThreadId caller = this_thread_id();
  while (const dirent* entry = tasks ? readdir(tasks.get()) : nullptr) {
    const auto thread = static_cast<ThreadId>(whole_number(entry->d_name).value_or(0));
    if (thread != 0 && thread != caller) threads.push_back(thread);
  }
  return threads;
}

// A thread's CPU clock counts nanoseconds, so two readings always differ while the thread runs.
ThreadState state_of(ThreadId thread) noexcept {
  // This builds the kernel's id for that clock. `pthread_getcpuclockid` would be undefined
  // behaviour once the thread is gone.
  constexpr unsigned scheduler_time_of_a_thread = 6;
  const auto clock =
      static_cast<clockid_t>(~static_cast<unsigned>(thread) << 3U | scheduler_time_of_a_thread);
  timespec before{};
  timespec after{};
  if (clock_gettime(clock, &before) != 0 || clock_gettime(clock, &after) != 0) {
    return ThreadState::Gone;
  }
  return after.tv_nsec != before.tv_nsec ? ThreadState::Running : ThreadState::Waiting;
}

std::string name_of_thread(ThreadId thread) {
  std::ifstream file(concat("/proc/self/task/", thread, "/comm"));
  std::string name;
  std::getline(file, name);
  return name;
}

bool is_forked_child() {
  std::ifstream file("/proc/self/stat");
  std::string status;
  std::getline(file, status, '\0');
  // The flags are the seventh field after the program's name, which may hold any character.
  std::istringstream fields(status.substr(status.rfind(')') + 1));
  std::string skipped;
  for (int field = 1; field < 7; ++field) fields >> skipped;
  constexpr unsigned forked_without_exec = 0x40;
  unsigned flags = 0;
  return !(fields >> flags) || (flags & forked_without_exec) != 0;
}

}  // namespace ferry::detail

#endif
