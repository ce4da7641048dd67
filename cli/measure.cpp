#include "measure.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

#include <sys/resource.h>

#include <ferry/typed_buffer.hpp>

namespace ferry::cli {

double time_once(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double time_median(const std::function<void()>& work) {
  constexpr double shortest_batch = 2e-3;
  work();
  const int calls = static_cast<int>(std::clamp(shortest_batch / time_once(work), 1.0, 1e4));
  std::array<double, 7> samples{};
  for (double& sample : samples) {
    sample = time_once([&] {
      for (int call = 0; call < calls; ++call) work();
    });
  }
  std::ranges::sort(samples);
  return samples[samples.size() / 2] / calls;
}

double time_memcpy(std::size_t bytes, std::size_t threads) {
  // These buffers give `memcpy` the same kind of memory as the library's own copies get.
  const TypedBuffer<std::byte> source(Device::cpu(), bytes);
  const TypedBuffer<std::byte> target(Device::cpu(), bytes);
  source.fill(std::byte{1});
  const auto copy_share = [=, to = target.device_ptr(), from = source.device_ptr()](std::size_t i) {
    const std::size_t begin = bytes * i / threads;
    std::memcpy(to + begin, from + begin, bytes * (i + 1) / threads - begin);
  };
  return time_median([&] {
    std::vector<std::thread> helpers;
    for (std::size_t i = 1; i < threads; ++i) helpers.emplace_back(copy_share, i);
    copy_share(0);
    for (std::thread& helper : helpers) helper.join();
  });
}

std::size_t peak_memory() {
  // On Linux, getrusage would include the peak of the program that started this one.
  std::ifstream status("/proc/self/status");
  std::size_t kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:" && status >> kibibytes) return kibibytes * 1024;
  }
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
#ifdef __APPLE__
  return static_cast<std::size_t>(usage.ru_maxrss);
#else
  return static_cast<std::size_t>(usage.ru_maxrss) * 1024;
#endif
}

std::size_t total_bytes(const std::vector<TensorInfo>& tensors) {
  std::size_t bytes = 0;
  for (const TensorInfo& tensor : tensors) bytes += tensor.nbytes;
  return bytes;
}

}  // namespace ferry::cli
