#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <sys/types.h>

/// The threads of this process as Linux sees them, whoever started them. Only Linux has these.
namespace ferry::detail {

using ThreadId = pid_t;

enum class ThreadState : std::uint8_t {
  Running,  ///< On a core at this moment.
  Waiting,  ///< Asleep, or waiting for a core.
  Gone,
};

ThreadId this_thread_id() noexcept;

/// Makes no system call after a thread's first.
bool is_main_thread() noexcept;

/// All but the caller. Empty if the system does not say.
std::vector<ThreadId> other_threads();

/// Takes under a microsecond.
ThreadState state_of(ThreadId thread) noexcept;

std::string name_of_thread(ThreadId thread);

/// Whether the process came from `fork` with no `exec` since, or the system does not say. Unlike
/// `ForkStamp`, it also knows of a fork before the library was loaded.
bool is_forked_child();

}  // namespace ferry::detail
