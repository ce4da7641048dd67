#include <cstdlib>
#include <iostream>

#include <sys/wait.h>
#include <unistd.h>

#include "backends/webgpu/application.hpp"

namespace ferry::testing::webgpu {
namespace {

using enum ErrorCode;
using ::testing::ExitedWithCode;

TEST_F(WebGpuProcess, MayExitWithWorkInFlight) {
  const auto exit_while_busy = [] {
    // Made before the driver is loaded, so destroyed after it has shut down.
    static std::vector<Buffer> outliving;
    static std::vector<Stream> streams;
    const Device device = Device::parse("webgpu");
    outliving = {allocate(device, 3 * MiB + 1), allocate(Device::cpu(), 3 * MiB + 1)};
    // With no room for a cache, dropping the buffer would free its memory at once.
    set_memory_limit(device, 0);
    const Stream& stream = streams.emplace_back(device);
    const Event first = fill(outliving[0], std::uint8_t{1}, stream);
    for (unsigned i = 0; i < 100; ++i) copy(outliving[1 - i % 2], outliving[i % 2], stream);
    first.synchronize();
    std::exit(0);
  };
  EXPECT_EXIT(exit_while_busy(), ExitedWithCode(0), "");
}

TEST_F(WebGpuProcess, RefusesABufferThatCannotBeOfItsDevice) {
  const auto adopt_without_the_device = [] {
    const OwnDevice own;
    const OwnBuffer buffer = make_buffer(own.device, 8, WGPUBufferUsage_CopySrc);
    const auto adopt = [&] {
      static_cast<void>(Buffer::adopt(Device::parse("webgpu"), {8, BufferUsage::Read},
                                      BufferHandle::webgpu(buffer.get(), 8)));
    };
    _exit(throws(DeviceMismatch, adopt, {"adopt_device"}) ? 0 : 1);
  };
  EXPECT_EXIT(adopt_without_the_device(), ExitedWithCode(0), "");
}

TEST_F(WebGpuProcess, ADiscreteGpuComesFirstHoweverTheyAreListed) {
  const auto list_it_last = [] {
    pretend_adapters(
        {WGPUAdapterType_CPU, WGPUAdapterType_IntegratedGPU, WGPUAdapterType_DiscreteGPU});
    for (const char* name : {"webgpu:0", "webgpu:1", "webgpu:2"}) {
      const Device device = Device::parse(name);
      static_cast<void>(device.info());
      std::cerr << name << " is " << type_of_last_opened_adapter() << "; ";
    }
    _exit(0);
  };
  const auto is = [](WGPUAdapterType type) { return " is " + std::to_string(type) + "; "; };
  EXPECT_EXIT(list_it_last(), ExitedWithCode(0),
              "webgpu:0" + is(WGPUAdapterType_DiscreteGPU) + "webgpu:1" +
                  is(WGPUAdapterType_IntegratedGPU) + "webgpu:2" + is(WGPUAdapterType_CPU));
}

TEST_F(WebGpuProcess, TimestampsThatAreZeroGiveWayToTheHostsClock) {
  const auto time_a_fill = [] {
    zero_timestamps();
    const Stream stream(Device::parse("webgpu"));
    const Buffer buffer = allocate(stream.device(), MiB);
    const TimedEvaluation timing = stream.timed([&] { fill(buffer, 1, stream); });
    std::cerr << stream.device().info().clock << " clock, " << timing.elapsed().count() << " ns";
    _exit(0);
  };
  EXPECT_EXIT(time_a_fill(), ExitedWithCode(0), "Host clock, [1-9]");
}

TEST_F(WebGpuProcess, AForkedChildIsToldWhy) {
  const Device device = Device::parse("webgpu");
  std::vector buffers{buffer_of(device, pattern(5))};
  const pid_t child = fork();
  if (child == 0) {
    const bool told = throws(InvalidState, [&] { allocate(device, 8); }, {"fork"}) &&
                      throws(NoDevice, [] { Stream{Device::parse("webgpu:999")}; }, {"fork"});
    buffers.clear();
    _exit(told ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(read(buffers[0]), pattern(5));
}

}  // namespace
}  // namespace ferry::testing::webgpu
