#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <exception>

/// What the native sides share, so that they do the same work under the same clock.
namespace bench {

/// The seconds that `repeats` calls take. An error cannot cross into Python, so it ends the run.
template <class Work>
double time_calls(std::int64_t repeats, const Work& work) noexcept {
  try {
    const auto start = std::chrono::steady_clock::now();
    for (std::int64_t i = 0; i < repeats; ++i) work();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "bench: %s\n", error.what());
    std::_Exit(EXIT_FAILURE);
  }
}

/// Times the submission of tiny tasks, and the wait for each one too if `wait_for_each`. Each
/// task adds 1 to `*ran`.
template <class Submit, class Wait>
double time_tasks(std::int64_t repeats, bool wait_for_each, std::int64_t* ran, const Submit& submit,
                  const Wait& wait) noexcept {
  const double seconds = time_calls(repeats, [&] {
    submit([ran] { ++*ran; });
    if (wait_for_each) wait();
  });
  time_calls(1, wait);
  return seconds;
}

inline void touch_pages(void* memory, std::size_t size) noexcept {
  constexpr std::size_t page = 4096;
  volatile char* bytes = static_cast<char*>(memory);
  for (std::size_t at = 0; at < size; at += page) bytes[at] = 1;
}

}  // namespace bench
