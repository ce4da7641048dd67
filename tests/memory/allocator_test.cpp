// A user's own allocator, on the CPU.

#include <atomic>
#include <cstdlib>
#include <cstring>

#include "support/support.hpp"

namespace ferry::testing {
namespace {

using enum ErrorCode;

struct CountingAllocator final : DeviceAllocator {
  BufferHandle allocate(std::size_t size) override {
    if (held + size > capacity) throw std::runtime_error("the engine is full");
    // One cache line past a page, so that nothing can count on more alignment than is promised.
    auto* page = static_cast<std::byte*>(std::aligned_alloc(4096, size + 4096));
    held += size - shortfall;
    return BufferHandle::cpu(page + offset, size - shortfall);
  }
  void deallocate(const BufferHandle& handle) noexcept override {
    held -= handle.size();
    std::free(static_cast<std::byte*>(handle.get<BufferHandle::Kind::Cpu>()) - offset);
  }
  std::optional<std::size_t> free_bytes() const override { return capacity - held; }

  std::size_t capacity = 256 * MiB;
  std::size_t offset = 64;
  std::size_t shortfall = 0;
  std::atomic<std::size_t> held = 0;
};

class Allocators : public ::testing::Test {
 protected:
  Allocators() { set_allocator(cpu, engine); }
  ~Allocators() override {
    set_allocator(cpu, nullptr);
    EXPECT_EQ(engine->held, 0);
  }

  const Device cpu = Device::cpu();
  const std::shared_ptr<CountingAllocator> engine = std::make_shared<CountingAllocator>();
};

TEST_F(Allocators, LargeBuffersGoStraightBackToTheEngine) {
  {
    const Buffer buffer = allocate(cpu, 100 * MiB);
    EXPECT_GE(engine->held, buffer.size());
  }
  EXPECT_EQ(engine->held, 0);
}

TEST_F(Allocators, AnyAlignmentCanStillBeAskedFor) {
  for (const std::size_t size : {KiB, MiB}) {
    const Buffer buffer(cpu, BufferDescriptor(size, any_usage).with_alignment(4096));
    const std::span bytes = BufferView(buffer).as_writable_bytes();
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(bytes.data()) % 4096, 0);
    std::memset(bytes.data(), 1, bytes.size());
  }
}

TEST_F(Allocators, MemoryGoesBackToWhereItCameFrom) {
  std::optional<Buffer> early = buffer_of(cpu, pattern(100));
  const auto other = std::make_shared<CountingAllocator>();
  set_allocator(cpu, other);
  const Buffer late = buffer_of(cpu, pattern(100));
  EXPECT_GT(other->held, 0) << "the gaps in the first allocator's memory were used again";
  EXPECT_EQ(read(*early), read(late));
  early.reset();
  EXPECT_EQ(engine->held, 0);
}

TEST_F(Allocators, TheCacheIsGivenBackBeforeARefusalIsReported) {
  engine->capacity = 10 * MiB;
  static_cast<void>(allocate(cpu, 6 * MiB));
  const Buffer buffer = allocate(cpu, 8 * MiB);
  EXPECT_TRUE(throws(OutOfMemory, [&] { allocate(cpu, 3 * MiB); }, {"the engine is full"}));
}

TEST_F(Allocators, UnusableMemoryIsRefusedAndReturned) {
  engine->offset = 8;
  EXPECT_TRUE(throws(InvalidArgument, [&] { allocate(cpu, MiB); }, {"not aligned to 64"}));
  engine->offset = 64;
  engine->shortfall = 1;
  EXPECT_TRUE(throws(InvalidArgument, [&] { allocate(cpu, MiB); }, {"when asked for"}));
}

}  // namespace
}  // namespace ferry::testing
