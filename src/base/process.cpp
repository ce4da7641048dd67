#include "base/process.hpp"

#include <pthread.h>

namespace ferry::detail {

constinit std::atomic<std::uint32_t> ForkStamp::fork_count = 0;

namespace {

[[maybe_unused]] const int fork_hook = pthread_atfork(nullptr, nullptr, ForkStamp::note_fork);

}  // namespace
}  // namespace ferry::detail
