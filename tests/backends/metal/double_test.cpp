// The stand-in for Metal catches each mistake that it is there to catch.

#include <array>
#include <future>
#include <thread>

#include "backends/metal/kernels.hpp"
#include "backends/metal/simulated.hpp"
#include "support/support.hpp"

namespace ferry::metal {
namespace {

using application::encode_fill;
using namespace std::chrono_literals;

class MetalDouble : public ::testing::Test {
 protected:
  MetalDouble() { GTEST_FLAG_SET(death_test_style, "threadsafe"); }

  void run() const {
    mtl::commit(commands);
    mtl::wait_until_completed(commands);
  }
  void copy(std::size_t to, std::size_t from, std::size_t size) const {
    mtl::copy_from_buffer(mtl::blit_encoder(commands), buffer, from, buffer, to, size);
  }
  [[nodiscard]] int byte(std::size_t at) const {
    return std::to_integer<int>(host_bytes(buffer)[at]);
  }

  Id device = simulate().native;
  const AutoreleasePool pool;
  const Ref queue = mtl::new_command_queue(device);
  const Ref event = mtl::new_shared_event(device);
  const Ref buffer = new_buffer(device, 64, MemoryLocation::DeviceHost);
  Id commands = mtl::command_buffer(queue);
};

using MetalDoubleDeathTest = MetalDouble;

TEST_F(MetalDoubleDeathTest, ReferencesAndPools) {
  const auto over_release = [&] {
    const AutoreleasePool inner;
    const Ref not_ours(mtl::command_buffer(queue));
  };
  const auto outlive_the_pool = [&] {
    Id name = (AutoreleasePool(), mtl::name(device));
    ns::utf8(name);
  };
  EXPECT_DEATH(over_release(), "once too often");
  EXPECT_DEATH(outlive_the_pool(), "deallocated");
  EXPECT_DEATH(std::thread([&] { mtl::length(buffer); }).join(), "no autorelease pool");
  EXPECT_DEATH(mtl::commit(queue), "unrecognized selector commit");
  EXPECT_DEATH(mtl::encode_wait(commands, buffer, 1), "wrong class");
}

TEST_F(MetalDoubleDeathTest, Blits) {
  EXPECT_DEATH(copy(2, 32, 8), "multiple of 4");
  EXPECT_DEATH(copy(0, 33, 8), "multiple of 4");
  EXPECT_DEATH(encode_fill(commands, buffer, {0, 3}, 1), "multiple of 4");
  EXPECT_DEATH(copy(0, 60, 8), "beyond its buffer");
  EXPECT_DEATH(copy(0, 4, 8), "overlaps");
  const Ref foreign = new_buffer(simulate().native, 64, MemoryLocation::Device);
  EXPECT_DEATH(encode_fill(commands, foreign, {0, 4}, 1), "another device");
}

TEST_F(MetalDoubleDeathTest, TheStatesOfACommandBuffer) {
  const auto abandon_an_encoder = [&] {
    const AutoreleasePool inner;
    mtl::blit_encoder(commands);
  };
  EXPECT_DEATH(abandon_an_encoder(), "without endEncoding");
  EXPECT_DEATH(mtl::wait_until_completed(commands), "before commit");
  Id encoder = mtl::compute_encoder(commands);
  EXPECT_DEATH(mtl::commit(commands), "open encoder");
  EXPECT_DEATH(mtl::encode_signal(commands, event, 1), "open encoder");
  EXPECT_DEATH(mtl::dispatch(encoder, {1}, {1}), "no pipeline");
  EXPECT_DEATH(Kernels(device).fill(encoder, {buffer, 61}, 4, std::array{std::byte{1}}), "beyond");
  mtl::end_encoding(encoder);
  EXPECT_DEATH(mtl::end_encoding(encoder), "after endEncoding");
  run();
  EXPECT_DEATH(mtl::commit(commands), "after commit");
}

TEST_F(MetalDoubleDeathTest, PassesThatNothingOrders) {
  const auto fill_again = [&](bool waits) {
    commands = mtl::command_buffer(queue);
    if (waits) mtl::encode_wait(commands, event, 1);
    encode_fill(commands, buffer, {4, 8}, 2);
    run();
  };
  encode_fill(commands, buffer, {0, 8}, 1);
  mtl::encode_signal(commands, event, 1);
  mtl::encode_wait(commands, event, 1);  // It holds back no other command buffer.
  mtl::commit(commands);
  EXPECT_DEATH(fill_again(false), "nothing orders");
  fill_again(true);
  EXPECT_EQ(byte(4), 2);
  EXPECT_DEATH(mtl::set_signaled_value(event, 0), "lowered");
}

TEST_F(MetalDouble, WorkRunsOnlyOnceItIsAwaited) {
  encode_fill(commands, buffer, {0, 4}, 7);
  mtl::commit(commands);
  EXPECT_EQ(byte(0), 0);
  mtl::wait_until_completed(commands);
  EXPECT_EQ(byte(0), 7);
}

TEST_F(MetalDouble, AWaitHoldsOnlyItsOwnCommandBufferAndOnlyForAWhile) {
  Id waiting = commands;
  mtl::encode_wait(waiting, event, 1);
  encode_fill(waiting, buffer, {0, 4}, 7);
  mtl::commit(waiting);
  commands = mtl::command_buffer(queue);
  encode_fill(commands, buffer, {4, 4}, 8);
  mtl::commit(commands);
  EXPECT_EQ(metal_double::expire_waits(), 1);
  mtl::wait_until_completed(commands);
  EXPECT_EQ(ns::code(mtl::error(waiting)), static_cast<int>(metal_double::Fault::Timeout));
  EXPECT_EQ(byte(0), 0);
  EXPECT_EQ(byte(4), 8);
}

TEST_F(MetalDouble, AFailedCommandBufferSignalsNothing) {
  Id encoder = mtl::blit_encoder(commands);
  mtl::copy_from_buffer(encoder, buffer, 0, buffer, 8, 8);
  mtl::end_encoding(encoder);
  mtl::encode_signal(commands, event, 1);
  metal_double::fail_copy(0);
  run();
  EXPECT_EQ(mtl::status(commands), mtl::Status::Error);
  EXPECT_EQ(mtl::signaled_value(event), 0);
}

TEST_F(MetalDouble, TheSixtyFifthCommandBufferBlocks) {
  for (int i = 1; i < 64; ++i) mtl::command_buffer(queue);
  std::future<void> one_more = std::async(std::launch::async, [&] {
    const AutoreleasePool its_pool;
    mtl::command_buffer(queue);
  });
  EXPECT_EQ(one_more.wait_for(2ms), std::future_status::timeout);
  mtl::commit(commands);
  one_more.get();
}

TEST_F(MetalDouble, AnObjectIsCountedUntilItsLastRelease) {
  const metal_double::Counts before = metal_double::counts();
  std::optional<Ref> fence = mtl::new_fence(device);
  std::optional<Ref> again = Ref::retain(*fence);
  fence.reset();
  EXPECT_EQ(live_objects_since(before), 1);
  again.reset();
  EXPECT_EQ(live_objects_since(before), 0);
}

}  // namespace
}  // namespace ferry::metal
