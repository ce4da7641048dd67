#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <sys/types.h>

/// Queries about all the threads of this process, whoever started them. They are defined only on
/// Linux.
namespace ferry::detail {

using ThreadId = pid_t;

enum class ThreadState : std::uint8_t {
  Running,  ///< On a core at this moment.
  Waiting,  ///< Asleep, or waiting for a core.
  Gone,
};

ThreadId this_thread_id() noexcept;

/// Only a thread's first call makes a system call.
bool is_main_thread() noexcept;

/// Returns every thread but the caller, or nothing if the system does not list them.
std::vector<ThreadId> other_threads();

/// Takes under a microsecond.
ThreadState state_of(ThreadId thread) noexcept;

std::string name_of_thread(ThreadId thread);

/// True if the process came from `fork` with no `exec` since, or if the system does not say. Unlike
/// `ForkStamp`, this also detects a fork from before the library was loaded.
bool is_forked_child();

}  // namespace ferry::detail
