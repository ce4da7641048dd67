// What has gone wrong in other programs that use WebGPU.

#include <algorithm>
#include <fstream>

#include "backends/webgpu/application.hpp"
#include "support/checkpoint_files.hpp"

namespace ferry::testing::webgpu {
namespace {

TEST(WebGpuFieldCases, AnySizeAtAnyOffsetLeavesItsNeighbours) {
  const Stream stream(Device::parse("webgpu"));
  Bytes expected = pattern(32);
  const Buffer buffer = buffer_of(stream.device(), expected);
  for (const std::size_t size : {1U, 2U, 3U, 4U, 5U, 6U, 7U, 8U, 9U, 25U}) {
    for (unsigned offset = 0; offset < 4; ++offset) {
      const Bytes bytes = pattern(size, static_cast<unsigned>(4 * size + offset));
      copy({buffer, offset, size}, BufferView::wrap(bytes.data(), size), stream);
      std::ranges::copy(bytes, expected.begin() + offset);
      ASSERT_EQ(read({buffer, offset, size}), bytes);
      ASSERT_EQ(read(buffer), expected) << size << " bytes at " << offset;
    }
  }
}

TEST(WebGpuFieldCases, LowLimitsAreWorkedAroundOrNamed) {
  const Device device = OwnDevice({.binding = MiB, .buffer = 4 * MiB}).adopt();
  const Stream stream(device);
  const auto convert = [&](const Device& where) {
    const BufferView integers = BufferView(buffer_of(where, pattern(3 * MiB))).typed(DType::I32);
    const BufferView floats = BufferView(allocate(where, 3 * MiB)).typed(DType::F32);
    copy(floats, integers, stream);
    return read(floats);
  };
  EXPECT_TRUE(same_bytes(convert(device), convert(Device::cpu())));

  // The shader does this fill and this copy, and each spans three bindings.
  const Buffer buffer = allocate(device, 3 * MiB + 1);
  fill(buffer, std::uint8_t{7}, stream);
  EXPECT_TRUE(same_bytes(read(buffer), Bytes(3 * MiB + 1, 7)));
  copy({buffer, 1, 3 * MiB}, buffer_of(device, pattern(3 * MiB)), stream);
  EXPECT_TRUE(same_bytes(read({buffer, 1, 3 * MiB}), pattern(3 * MiB)));

  EXPECT_TRUE(throws(ErrorCode::OutOfMemory, [&] { allocate(device, 5 * MiB); },
                     {std::to_string(5 * MiB), std::to_string(4 * MiB)}));
}

TEST(WebGpuFieldCases, ATensorOverTheBufferLimitIsNamedBeforeAnythingIsLoaded) {
  const Stream stream(OwnDevice({.binding = MiB, .buffer = MiB}).adopt());
  const TempFolder folder;
  const Checkpoint checkpoint = Checkpoint::open(folder.write(
      "model.safetensors", safetensors_file({{"bias", "U8", {8}, pattern(8)},
                                             {"embedding", "F32", {512, 1024}, Bytes(2 * MiB)}})));
  EXPECT_TRUE(throws(ErrorCode::OutOfMemory, [&] { static_cast<void>(checkpoint.load(stream)); },
                     {"\"embedding\"", "f32[512, 1024]", std::to_string(2 * MiB),
                      std::to_string(MiB), stream.device().name()}));
  EXPECT_EQ(memory_stats(stream.device()).peak_bytes, 0);
  EXPECT_EQ(checkpoint.read_stats(), ReadStats{});

  // What counts is the size once it is cast or sliced.
  EXPECT_EQ(read(checkpoint.load(stream, {.dtype = DType::F16}).at("embedding")), Bytes(MiB));
}

TEST(WebGpuFieldCases, UploadsThatNoOneWaitsForDoNotPileUp) {
  const Device device = Device::parse("webgpu");
  const Stream stream(device);
  trim(device);
  const Buffer buffer = buffer_of(device, pattern(MiB));
  HostTransferBuffer host({MiB}, DType::U8, HostTransferPolicy::Transfer, device);
  const BufferView source = host;
  fill(source, std::uint8_t{7}, stream).synchronize();
  std::ofstream("/proc/self/clear_refs") << "5";  // Forgets the peak of resident memory.
  const std::size_t before = process_status("VmRSS").value_or(0);

  for (int upload = 0; upload < 2000; ++upload) copy(buffer, source, stream);
  stream.synchronize();
  EXPECT_LE(memory_stats(device).staging_bytes, 8 * MiB);
  if (!is_sanitized()) {
    EXPECT_LT(process_status("VmHWM").value_or(0), before + 64 * MiB);
  }
  EXPECT_TRUE(same_bytes(read(buffer), Bytes(MiB, 7)));
}

}  // namespace
}  // namespace ferry::testing::webgpu
