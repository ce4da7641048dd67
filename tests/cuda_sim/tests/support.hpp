#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <ostream>
#include <set>
#include <span>
#include <vector>

#include <gtest/gtest.h>

#include "cuda_sim/control.hpp"

#define EXPECT_OK(call) EXPECT_EQ(call, CUDA_SUCCESS)

namespace ferry::sim {

inline constexpr std::size_t block = 4096;
inline constexpr std::uint8_t poisoned = 0xfb;

using Bytes = std::vector<std::uint8_t>;
using Rules = std::set<Rule>;

std::ostream& operator<<(std::ostream& out, Rule rule);

/// Restarts the driver and makes device 0 current.
CUcontext start(const Profile& profile = {}, const Behaviour& behaviour = {});

/// Runs `scenario` on a fresh driver under a number of schedules, lazy ones among them.
void for_each_schedule(const std::function<void()>& scenario);

/// Takes the logged violations, and returns the rules that they broke.
Rules broken();

/// Checks that `scenario(false)` is clean and that `scenario(true)` breaks `rule` and no other,
/// under every schedule.
void expect_caught(Rule rule, const std::function<void(bool mistaken)>& scenario);

CUcontext use_device(CUdevice device);
CUstream new_stream(unsigned flags = CU_STREAM_NON_BLOCKING);
CUevent new_event(unsigned flags = CU_EVENT_DEFAULT);
CUevent record(CUstream stream);
CUdeviceptr device_memory(std::size_t size = block);
std::span<std::uint8_t> pinned_memory(std::uint8_t value, std::size_t size = block);
CUdeviceptr address(const void* pointer);

void fill(CUdeviceptr to, std::uint8_t value, CUstream stream);
void upload(CUdeviceptr to, std::span<const std::uint8_t> from, CUstream stream);

/// Waits for the device, and downloads.
Bytes contents(CUdeviceptr from, std::size_t size = block);

CUresult copy_batch(std::vector<CUdeviceptr> to, std::vector<CUdeviceptr> from, CUstream stream);

/// Fails a test that leaves a violation unclaimed.
class Simulator : public testing::Test {
 protected:
  void SetUp() override { start(); }
  void TearDown() override { EXPECT_EQ(broken(), Rules{}); }
};

}  // namespace ferry::sim
