#include <optional>

#include "conformance/fixture.hpp"

namespace ferry::conformance {
namespace {

/// Lets a pool take `room` bytes more than it has now, until the guard is dropped.
Guard limit(const Device& device, std::size_t room) {
  trim(device);
  const MemoryStats now = memory_stats(device);
  set_memory_limit(device, now.active_bytes + now.cached_bytes + room);
  return {nullptr, [=](void*) { set_memory_limit(device, now.limit_bytes); }};
}

}  // namespace

TEST_P(Memory, NothingIsRoundedToAPowerOfTwo) {
  const Guard limited = limit(device, 10 * MiB);
  const MemoryStats before = memory_stats(device);
  const Buffer buffer = allocate(9 * MiB + 1);
  const MemoryStats after = memory_stats(device);
  EXPECT_EQ(after.active_bytes - before.active_bytes, 9 * MiB + device.info().alignment);
  EXPECT_GE(after.peak_bytes, after.active_bytes);
}

TEST_P(Memory, APoolSplitsAndMergesItsBlocks) {
  trim(device);
  static_cast<void>(allocate(8 * MiB));
  const MemoryStats warm = memory_stats(device);
  EXPECT_GE(warm.cached_bytes, 8 * MiB);
  {
    std::vector<std::optional<Buffer>> pieces;
    while (pieces.size() < 4) pieces.emplace_back(allocate(2 * MiB));
    for (const std::size_t i : {1U, 3U, 0U, 2U}) pieces[i].reset();
  }
  static_cast<void>(allocate(8 * MiB));
  EXPECT_EQ(memory_stats(device).device_allocations, warm.device_allocations);
  trim(device);
  EXPECT_EQ(memory_stats(device).cached_bytes, warm.cached_bytes - 8 * MiB);
}

TEST_P(Memory, ASteadyLoopAsksTheDeviceForNothing) {
  const Bytes bytes = pattern(MiB);
  const auto round = [&] { EXPECT_TRUE(same_bytes(read(buffer_of(bytes)), bytes)); };
  round();
  const MemoryStats warm = memory_stats(device);
  for (int i = 0; i < 5; ++i) round();
  MemoryStats later = memory_stats(device);
  // The limit may change with the memory that other programs hold.
  later.limit_bytes = warm.limit_bytes;
  EXPECT_EQ(later, warm);
}

TEST_P(Memory, TheCacheIsGivenBackBeforeARequestFails) {
  const Guard limited = limit(device, 8 * MiB);
  static_cast<void>(std::array{allocate(3 * MiB), allocate(3 * MiB)});
  const Buffer large = allocate(7 * MiB);
  const MemoryStats stats = memory_stats(device);
  EXPECT_LE(stats.active_bytes + stats.cached_bytes, stats.limit_bytes);
}

TEST_P(Memory, OutOfMemoryGivesTheFiguresAndLosesNothing) {
  trim(device);  // Or the source might be carved from a large slab, and leave room in it.
  HostTransferBuffer source = staged(pattern(3 * MiB));
  const Array lazy = Array::zeros({3 * MiB}, DType::U8, stream);
  const Guard limited = limit(device, 4 * MiB);
  std::optional<Buffer> hog = allocate(2 * MiB);
  const MemoryStats stats = memory_stats(device);
  EXPECT_TRUE(throws(OutOfMemory, [&] { static_cast<void>(allocate(3 * MiB)); },
                     {std::to_string(3 * MiB), std::to_string(stats.active_bytes),
                      std::to_string(stats.limit_bytes), device.name()}));
  EXPECT_TRUE(throws(OutOfMemory, [&] { lazy.eval(); }));
  EXPECT_TRUE(
      throws(OutOfMemory, [&] { static_cast<void>(std::move(source).copy_to_array(stream)); }));
  hog.reset();
  EXPECT_TRUE(same_bytes(read(source), pattern(3 * MiB)));  // NOLINT(bugprone-use-after-move)
  lazy.eval();
}

TEST_P(Memory, AnImpossibleRequestIsRefusedAtOnce) {
  for (const std::size_t size : {device.info().max_allocation + 1, SIZE_MAX}) {
    EXPECT_TRUE(throws(OutOfMemory, [&] { static_cast<void>(allocate(size)); }, {"larger than"}));
  }
  const auto aligned = BufferDescriptor(8, any_usage).with_alignment(std::size_t{1} << 63U);
  EXPECT_TRUE(throws(OutOfMemory, [&] { Buffer(device, aligned); }));
  EXPECT_TRUE(throws(OutOfMemory, [&] { static_cast<void>(transfer_buffer<float>({1LL << 60})); }));
}

TEST_P(Memory, TakingASpanIsBoundedByTheHostsLimit) {
  const Bytes bytes = pattern(5 * MiB);
  const TypedBuffer<std::uint8_t> buffer(device, bytes.size());
  const Guard limited = limit(cpu, 8 * MiB);
  Guard held = hold(stream);
  buffer.copy_from_host_async(bytes, stream);
  EXPECT_TRUE(throws(OutOfMemory, [&] { buffer.copy_from_host_async(bytes, stream); }));
  held.reset();
  stream.synchronize();
  buffer.copy_from_host_async(bytes, stream).synchronize();
}

}  // namespace ferry::conformance
