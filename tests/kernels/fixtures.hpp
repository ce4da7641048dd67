#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <random>
#include <span>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "kernels/machine.hpp"

namespace ferry::kernels {

/// Runs a suite once for each kernel set that the processor supports.
class EachKernelSet : public testing::TestWithParam<const KernelSet*> {
 protected:
  /// Does everything on one thread with ordinary stores.
  static Machine roomy() { return {GetParam(), 1, SIZE_MAX / 2, SIZE_MAX, largest_tile}; }

  /// Streams everything, and splits a few kilobytes into blocks and among threads.
  static Machine cramped() { return {GetParam(), 3, 2048, 0, 2048}; }
};

inline auto kernel_sets() {
  std::vector<const KernelSet*> sets;
  for (const KernelSet& set : supported_kernel_sets()) sets.push_back(&set);
  return testing::ValuesIn(sets);
}

inline std::string kernel_set_name(const testing::TestParamInfo<const KernelSet*>& info) {
  std::string name(info.param->name);
  std::erase(name, '-');
  return name;
}

/// Random bytes that start a given distance past a cache line, between guards of more.
class GuardedBytes {
 public:
  GuardedBytes(std::size_t size, std::size_t skew, std::uint64_t seed)
      : storage_(size + 2 * guard + cache_line), size_(size) {
    const auto address = reinterpret_cast<std::uintptr_t>(storage_.data());
    start_ = guard + (skew - address) % cache_line;
    std::mt19937_64 random(seed);
    std::uint64_t bits = 0;
    std::size_t position = 0;
    for (std::byte& byte : with_guards()) {
      bits = position++ % sizeof bits == 0 ? random() : bits >> 8U;
      byte = static_cast<std::byte>(bits);
    }
  }

  std::byte* data() { return storage_.data() + start_; }
  std::span<std::byte> with_guards() { return {data() - guard, size_ + 2 * guard}; }

  /// Names the first byte that differs, counting from `data()`.
  testing::AssertionResult equals(GuardedBytes& expected) {
    const std::span mine = with_guards();
    const auto differs = std::ranges::mismatch(mine, expected.with_guards()).in1;
    if (differs == mine.end()) return testing::AssertionSuccess();
    return testing::AssertionFailure()
           << "byte " << &*differs - data() << " of " << size_ << " is wrong";
  }

 private:
  static constexpr std::size_t guard = 2 * cache_line;

  std::vector<std::byte> storage_;
  std::size_t size_;
  std::size_t start_;
};

}  // namespace ferry::kernels
