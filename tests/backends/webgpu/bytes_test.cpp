// WebGPU copies only whole words, but the library must copy any range of bytes.

#include <algorithm>
#include <array>
#include <random>

#include "backends/webgpu/application.hpp"

namespace ferry::testing::webgpu {
namespace {

/// Does random work to two buffers that share a `WGPUBuffer`, and to one that has its own.
std::vector<Bytes> after_random_work(const Device& device, std::size_t size, int steps) {
  const Stream stream(device);
  const Buffer shared = buffer_of(device, pattern(2 * size));
  const Buffer alone(
      device,
      BufferDescriptor(size, BufferUsage::StorageReadWrite).with_initial_data(pattern(size, 2)));
  const std::array<BufferView, 4> views{BufferView(shared, 0, size), BufferView(shared, size, size),
                                        alone, buffer_of(Device::cpu(), pattern(size, 3))};
  std::mt19937 random(1);
  const auto below = [&](std::size_t bound) { return random() % bound; };
  for (int step = 0; step < steps; ++step) {
    const std::size_t rows = below(2) == 0 ? 1 : 1 + below(40);
    const std::size_t run = 1 + below(1 + ((size / 2 / rows) >> below(10)));
    const auto pick = [&] {
      const std::size_t pitch = run + below(size / rows - run);
      const std::size_t span = (rows - 1) * pitch + run;
      const std::size_t which = below(views.size());
      return BufferView(views[which], below(size - span), span)
          .typed(DType::U8)
          .strided({static_cast<std::int64_t>(rows), static_cast<std::int64_t>(run)},
                   {static_cast<std::int64_t>(pitch), 1});
    };
    const BufferView dst = pick();
    if (const std::size_t kind = below(6); kind < 2) {
      fill(dst, static_cast<std::uint8_t>(kind * below(256)), stream);
    } else {
      copy(dst, pick(), stream);
    }
  }
  stream.synchronize();
  return {read(shared), read(alone), read(views[3])};
}

void expect_as_on_cpu(const Device& device, std::size_t size, int steps) {
  const std::vector<Bytes> expected = after_random_work(Device::cpu(), size, steps);
  const std::vector<Bytes> actual = after_random_work(device, size, steps);
  for (std::size_t i = 0; i < expected.size(); ++i) EXPECT_TRUE(same_bytes(actual[i], expected[i]));
}

TEST(WebGpuBytes, RandomWorkGivesWhatItDoesOnTheCpu) {
  expect_as_on_cpu(Device::parse("webgpu"), 8191, 1000);
}

TEST(WebGpuBytes, SoDoesWorkThatCrossesBindingsAndSlots) {
  expect_as_on_cpu(OwnDevice({.binding = 64 * KiB}).adopt(), 5 * MiB + 1, 200);
}

TEST(WebGpuBytes, WideElementsFillAtAnyOffset) {
  const auto filled = [](const Device& device, std::size_t offset, const Scalar& value) {
    const Buffer buffer = buffer_of(device, pattern(130 * KiB));
    fill({buffer, offset, 129 * KiB}, value, Stream(device));
    return read(buffer);
  };
  const Device device = OwnDevice({.binding = 64 * KiB}).adopt();
  for (const Scalar& value : {Scalar(std::int16_t{0x0102}), Scalar(0.1F), Scalar(0.1)}) {
    for (const std::size_t offset : {0U, 1U, 2U, 7U}) {
      EXPECT_TRUE(same_bytes(filled(device, offset, value), filled(Device::cpu(), offset, value)));
    }
  }
}

TEST(WebGpuBytes, StreamsThatWriteOneWordLoseNoneOfItsBytes) {
  const Device device = Device::parse("webgpu");
  const Buffer buffer = allocate(device, 4);
  in_threads(4, [&](int thread) {
    const Stream stream(device);
    const BufferView mine(buffer, static_cast<std::size_t>(thread), 1);
    for (std::uint8_t value = 1; value <= 100; ++value) {
      const Bytes byte{value};
      value % 2 == 0 ? fill(mine, value, stream)
                     : copy(mine, buffer_of(Device::cpu(), byte), stream);
      ASSERT_EQ(read(mine), byte);
    }
  });
  EXPECT_EQ(read(buffer), Bytes(4, 100));
}

TEST(WebGpuBytes, TheRingIsReusedAndCanBeGivenBack) {
  const Device device = Device::parse("webgpu");
  const Bytes bytes = pattern(40 * MiB + 3);
  trim(device);
  EXPECT_TRUE(same_bytes(read(buffer_of(device, bytes)), bytes));
  EXPECT_GT(memory_stats(device).staging_bytes, 0);
  EXPECT_LE(memory_stats(device).staging_bytes, 16 * MiB);
  trim(device);
  EXPECT_EQ(memory_stats(device).staging_bytes, 0);
}

}  // namespace
}  // namespace ferry::testing::webgpu
