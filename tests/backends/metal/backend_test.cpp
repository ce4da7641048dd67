// What is special to Metal, on the stand-in.

#include <array>
#include <future>
#include <thread>

#include <ferry/backend.hpp>

#include "backends/metal/memory.hpp"
#include "backends/metal/metal_driver.hpp"
#include "backends/metal/pieces.hpp"
#include "backends/metal/simulated.hpp"
#include "support/checkpoint_files.hpp"

namespace ferry::metal {
namespace {

using namespace ferry::testing;
using namespace std::chrono_literals;
using application::stall;
using conformance::Guard;
using metal_double::counts;
using metal_double::Counts;
using enum ErrorCode;

constexpr std::size_t GiB = 1024 * MiB;

/// A GPU whose memory is private, so that no copy can be left to the host.
class Metal : public ::testing::Test {
 protected:
  [[nodiscard]] Ref new_native_buffer(std::size_t options) const {
    const AutoreleasePool pool;
    return mtl::new_buffer(gpu.native, 64, mtl::ResourceOptions{options});
  }
  [[nodiscard]] Buffer adopt(Id buffer, std::size_t offset = 0, std::size_t size = 64) const {
    const BufferHandle handle = BufferHandle::metal(buffer, offset + size).subrange(offset, size);
    return Buffer::adopt(device, {size, any_usage}, handle);
  }
  static void fill_natively(Id command_buffer, const Buffer& buffer, std::uint8_t value) {
    const BufferHandle handle = buffer.handle();
    application::encode_fill(command_buffer, handle.get<BufferHandle::Kind::Metal>(),
                             {handle.offset(), handle.size()}, value);
  }

  /// Fills a buffer in a separate command buffer, as a user who has the native queue would.
  static void commit_fill(Id queue, const Buffer& buffer, std::uint8_t value) {
    const AutoreleasePool pool;
    Id command_buffer = mtl::command_buffer(queue);
    fill_natively(command_buffer, buffer, value);
    mtl::commit(command_buffer);
  }
  /// Launches a command buffer on `stream` that waits until the guard is dropped.
  [[nodiscard]] Guard launch_stall(const Buffer& read) const {
    std::promise<Guard> promise;
    std::future<Guard> held = promise.get_future();
    stream.launch({read}, {}, [promise = std::move(promise)](void* commands) mutable {
      promise.set_value(application::encode_stall(commands));
    });
    return held.get();
  }

  const Simulated gpu = simulate(discrete_gpu);
  const Device device = gpu.device;
  const Stream stream{device};
  const Stream other{device};
};

TEST(MetalDriver, SaysWhyThereIsNoDevice) {
  EXPECT_TRUE(throws(NoDevice, [] { make_driver("/no/such/Metal")->device_count(); },
                     {"could not be loaded", "/no/such/Metal"}));
  EXPECT_TRUE(
      throws(NoDevice, [] { Stream(Device::parse(simulate_machine({}).first)); }, {"sees no GPU"}));
  EXPECT_TRUE(throws(NoDevice, [] { Stream(simulate({.compiles = false}).device); },
                     {"could not compile", "program_source"}));
}

TEST(MetalDriver, DescribesEachGpuAndItsLimit) {
  const std::string name =
      simulate_machine({{}, {.name = "Second", .max_buffer_length = 4 * MiB + 1}}).first;
  const Device second = Device::parse(name + ":1");
  EXPECT_EQ(second.info().description, "Second");
  EXPECT_EQ(second.info().clock, TimingClock::ActiveTime);
  EXPECT_EQ(allocate(second, 4 * MiB).size(), 4 * MiB);
  EXPECT_TRUE(throws(OutOfMemory, [&] { allocate(second, 4 * MiB + 1); }, {"4194304"}));
}

TEST(MetalDriver, ADiscreteGpuComesFirst) {
  const std::string name =
      simulate_machine({{.name = "Integrated"}, {.name = "Discrete", .unified_memory = false}})
          .first;
  EXPECT_EQ(Device::parse(name).info().description, "Discrete");
  EXPECT_EQ(Device::parse(name + ":1").info().description, "Integrated");
}

TEST(MetalSandbox, TheDefaultDeviceIsFoundThoughNoneIsListed) {
  const Device device = simulate({.name = "Hidden", .listed = false}).device;
  EXPECT_EQ(device.info().description, "Hidden");
  EXPECT_EQ(read(buffer_of(device, pattern(9))), pattern(9));
}

TEST(MetalSandbox, WorkIsOrderedWithoutSharedEvents) {
  const Device device = simulate({.unified_memory = false, .has_shared_events = false}).device;
  const std::array streams{Stream(device), Stream(device)};
  const Buffer cells = buffer_of(device, pattern(40));
  for (std::size_t i = 0; i < 9; ++i) {
    copy({cells, 4 * i + 4, 4}, {cells, 4 * i, 4}, streams[i / 3 % 2]);
  }
  EXPECT_EQ(read({cells, 36, 4}), read({cells, 0, 4}));

  metal_double::fail_copy(0);
  EXPECT_TRUE(fails(copy({cells, 0, 4}, {cells, 4, 4}, streams[0]), InvalidState, {"injected"}));
  streams[0].recover();
  fill(cells, std::uint8_t{3}, streams[0]);
  EXPECT_EQ(read(cells), Bytes(40, 3));
}

TEST(MetalUnified, UploadsAndLoadsGoStraightIntoTheGpusMemory) {
  const Device device = simulate().device;
  const Stream stream(device);
  const TempFolder folder;
  const auto file = folder.write("model.safetensors", safetensors_file(numbered_tensors(1, MiB)));
  const Counts before = counts();
  const Array loaded = Checkpoint::open(file).load(stream).at("0");
  EXPECT_TRUE(same_bytes(read(loaded.view()), pattern(MiB, 0)));
  EXPECT_TRUE(same_bytes(read(buffer_of(device, pattern(MiB))), pattern(MiB)));
  EXPECT_EQ(loaded.view().buffer().location(), MemoryLocation::Unified);
  EXPECT_EQ(memory_stats(device).staging_bytes, 0);
  EXPECT_EQ(counts().blit_bytes, before.blit_bytes);
}

TEST(MetalPieces, TheyTileAnyRangeAndBlitsGetOnlyWholeWords) {
  for (const std::size_t size : {1UL, 2UL, 3UL, 4UL, 7UL, 8UL, 9UL, 5 * GiB + 3}) {
    for (std::size_t offset = 0; offset < 8; ++offset) {
      const bool blittable = offset < 4;
      std::vector<std::pair<std::size_t, std::size_t>> pieces;
      for (const Engine engine : {Engine::Blit, Engine::Kernel}) {
        for_each_piece(engine, offset, size, blittable, [&](std::size_t start, std::size_t length) {
          const bool whole_words = (offset + start) % 4 == 0 && length % 4 == 0;
          EXPECT_TRUE(engine == Engine::Blit ? blittable && whole_words : !blittable || length < 4);
          pieces.emplace_back(start, length);
        });
      }
      std::ranges::sort(pieces);
      std::size_t end = 0;
      for (const auto& [start, length] : pieces) {
        EXPECT_TRUE(start == end && length > 0 && length <= GiB) << start << " + " << length;
        end += length;
      }
      EXPECT_EQ(end, size);
    }
  }
}

TEST(MetalMemory, PageableMemoryMovesEvenWhenStagingIsRefused) {
  const Device device = simulate({.unified_memory = false, .largest_shared_buffer = MiB}).device;
  const Bytes bytes = pattern(5 * MiB + 3);
  EXPECT_TRUE(same_bytes(read(buffer_of(device, bytes)), bytes));
  EXPECT_GT(memory_stats(device).staging_fallbacks, 0);
  EXPECT_TRUE(throws(
      OutOfMemory,
      [&] { HostTransferBuffer({2 * MiB}, DType::U8, HostTransferPolicy::Transfer, device); },
      {"Metal refused"}));
}

TEST_F(Metal, KernelsTakeOnlyWhatBlitsCannot) {
  const Buffer dst = allocate(device, 1000);
  const Buffer src = allocate(device, 1000);
  using Shares = std::pair<std::size_t, std::size_t>;
  auto of = [last = counts()](const Event& event) mutable {
    event.synchronize();
    const Counts before = std::exchange(last, counts());
    return Shares(last.blit_bytes - before.blit_bytes, last.kernel_bytes - before.kernel_bytes);
  };
  EXPECT_EQ(of(copy(dst, src, stream)), Shares(1000, 0));
  EXPECT_EQ(of(copy({dst, 1, 101}, {src, 5, 101}, stream)), Shares(96, 5));
  EXPECT_EQ(of(copy({dst, 0, 100}, {src, 1, 100}, stream)), Shares(0, 100));
  EXPECT_EQ(of(fill({dst, 2, 100}, 0.0F, stream)), Shares(96, 4));
  EXPECT_EQ(of(fill(dst, 1.0F, stream)), Shares(0, 1000));
}

TEST_F(Metal, TwoStreamsMayWriteTheSameWord) {
  const Buffer word = buffer_of(device, {1, 2, 3, 4});
  const Buffer source = buffer_of(device, {9, 9});
  Guard held = stall(stream.native_handle());
  copy({word, 0, 2}, source, stream);
  fill({word, 2, 1}, std::uint8_t{7}, other).synchronize();
  held.reset();
  EXPECT_EQ(read(word), (Bytes{9, 9, 7, 4}));
}

TEST_F(Metal, OffsetsAboveFourGibibytesAreNotTruncated) {
  const Buffer huge = allocate(device, 4 * GiB + 4 * KiB);
  fill({huge, 0, 64}, 0, stream);
  copy({huge, 4 * GiB + 1, 30}, buffer_of(device, pattern(30)), stream);
  copy({huge, 4 * GiB + 33, 30}, {huge, 4 * GiB + 1, 30}, stream);
  EXPECT_EQ(read({huge, 4 * GiB + 33, 30}), pattern(30));
  EXPECT_EQ(read({huge, 0, 64}), Bytes(64, 0));
}

TEST_F(Metal, ABatchIsOneCommandBuffer) {
  const Buffer buffer = allocate(device, 1000);
  std::vector<CopyPair> pairs;
  for (std::size_t at = 0; at < 500; at += 5) {
    pairs.emplace_back(BufferView(buffer, at, 3), BufferView(buffer, 996 - at, 3));
  }
  const std::size_t before = counts().command_buffers;
  copy_batch(pairs, stream).synchronize();
  EXPECT_EQ(counts().command_buffers, before + 1);
}

TEST_F(Metal, SubmittingFarMoreThanAQueueHoldsNeverBlocks) {
  const Buffer buffer = allocate(device, 300);
  Guard held = stall(stream.native_handle());
  for (std::size_t i = 0; i < 300; ++i) {
    if (i % 2 == 0) stream.launch({}, {}, [](void*) {});
    fill({buffer, i, 1}, std::uint8_t{5}, stream);
  }
  EXPECT_EQ(read(buffer_of(device, pattern(9))), pattern(9));
  held.reset();
  EXPECT_EQ(read(buffer), Bytes(300, 5));
}

TEST_F(Metal, TheUsersNextCommandBufferFollowsTheStreamsWork) {
  const Buffer buffer = allocate(device, 64);
  for (const std::uint8_t value : Bytes{1, 2}) {  // Before the user has the queue, and after.
    fill(buffer, std::uint8_t{9}, stream);
    commit_fill(stream.native_handle(), buffer, value);
    stream.synchronize();
    EXPECT_EQ(read(buffer), Bytes(64, value));
  }
}

TEST_F(Metal, ACallOnABorrowedStreamRunsBetweenTheOwnersCommandBuffers) {
  const Buffer source = allocate(device, 64);
  const Buffer target = allocate(device, 64);
  Id queue = other.native_handle();
  const Stream borrowed = Stream::borrow(device, queue);
  Guard held = stall(queue);
  std::future<void> owner = std::async(std::launch::async, [&] {
    commit_fill(queue, source, 1);
    copy(target, source, borrowed);
    commit_fill(queue, source, 2);
  });
  EXPECT_EQ(owner.wait_for(2ms), std::future_status::timeout);
  held.reset();
  owner.get();
  borrowed.synchronize();
  EXPECT_EQ(read(target), Bytes(64, 1));
  EXPECT_EQ(read(source), Bytes(64, 2));
}

TEST_F(Metal, WorkBehindTheUsersOwnWaitIsOutOfTheWatchdogsReach) {
  const Buffer buffer = allocate(device, 64);
  const Guard held = stall(stream.native_handle());
  fill(buffer, std::uint8_t{1}, stream);
  fill(buffer, std::uint8_t{2}, stream);
  EXPECT_TRUE(stays_pending(fill({buffer, 0, 32}, std::uint8_t{3}, other)));
  EXPECT_EQ(metal_double::expire_waits(), 1);  // The user's own.
  stream.synchronize();
  EXPECT_EQ(read({buffer, 31, 2}), (Bytes{3, 2}));
}

TEST_F(Metal, SoIsWorkThatWaitsForAnotherStream) {
  const Buffer buffer = allocate(device, 64);
  const Guard held = launch_stall(buffer);
  const Event overwritten = fill(buffer, std::uint8_t{3}, other);
  while (metal_double::expire_waits() == 0) std::this_thread::yield();
  overwritten.synchronize();
  EXPECT_TRUE(fails(stream.record(), InvalidState, {"error 2"}));
  EXPECT_EQ(read(buffer), Bytes(64, 3));
}

// This test calls the back end directly, so that it can see which calls block.
TEST_F(Metal, OnlyOneCommandBufferWaitsBehindTheOneThatRuns) {
  const auto opened = make_driver(metal_double::library_path())->open(0);
  const auto queue = opened->make_queue();
  Guard held;
  queue->launch([&](void* commands) { held = application::encode_stall(commands); });
  queue->launch([](void*) {});
  std::future<void> third = std::async(std::launch::async, [&] { queue->launch([](void*) {}); });
  EXPECT_EQ(third.wait_for(2ms), std::future_status::timeout);
  held.reset();
  third.get();
  queue->mark(false)->wait();
}

TEST_F(Metal, AFailedCommandBufferReleasesTheNext) {
  const auto opened = make_driver(metal_double::library_path())->open(0);
  const backend::Allocation memory = opened->allocate(16 * KiB, MemoryLocation::DeviceHost);
  const backend::Region start{opened.get(), &memory};
  const auto queue = opened->make_queue();
  metal_double::fail_copy(0, metal_double::Fault::OutOfMemory);
  queue->copy(start, start + 64, 64);
  const auto failed = queue->mark(false);
  queue->fill(start, {}, std::array{std::byte{3}});
  queue->mark(false)->wait();
  EXPECT_TRUE(throws(OutOfMemory, [&] { failed->wait(); }, {"error 8", "injected fault"}));
  EXPECT_EQ(memory.host[0], std::byte{3});
  opened->free(memory);
}

TEST_F(Metal, AMarkerThatFailsEarlyStillComesAfterAllThatItFollows) {
  const auto opened = make_driver(metal_double::library_path())->open(0);
  const auto queue = opened->make_queue();
  Guard held;
  queue->launch([&](void* commands) { held = application::encode_stall(commands); });
  const auto earlier = queue->mark(false);
  queue->launch([](void*) { metal_double::refuse_next_commit(); });
  const auto refused = queue->mark(false);
  std::future<void> waiting = std::async(std::launch::async, [&] { refused->wait(); });
  EXPECT_EQ(waiting.wait_for(2ms), std::future_status::timeout);
  held.reset();
  EXPECT_TRUE(throws(InvalidState, [&] { waiting.get(); }, {"injected fault"}));
  earlier->wait();
}

TEST_F(Metal, TimeIsTheSumOfTheActiveIntervals) {
  const Buffer mine = allocate(device, 64);
  const Buffer theirs = allocate(device, 64);
  fill(mine, 0, stream);
  const TimedEvaluation timing = stream.timed([&] {
    fill(mine, 0, stream).synchronize();
    fill(theirs, 0, other);
    copy(mine, theirs, stream);
    stream.launch({}, {mine}, [&](void* commands) { fill_natively(commands, mine, 1); });
  });
  const std::chrono::duration<double> three_passes(3 * metal_double::pass_time);
  EXPECT_EQ(timing.elapsed(), std::chrono::round<std::chrono::nanoseconds>(three_passes));
}

TEST_F(Metal, ALaunchHasACommandBufferWhoseFailureIsSeen) {
  const Buffer buffer = allocate(device, 64);
  Id queue = stream.native_handle();
  const Event launched = stream.launch({}, {buffer}, [&](void* commands) {
    EXPECT_EQ(application::command_queue(commands), queue);
    fill_natively(commands, buffer, 1);
    metal_double::refuse_next_commit();
  });
  EXPECT_TRUE(fails(launched, InvalidState, {"injected fault"}));
  EXPECT_TRUE(throws(InvalidState, [&] { read(buffer); }));
}

TEST_F(Metal, ALaunchMayCommitItsCommandBufferItself) {
  const Buffer buffer = allocate(device, 8);
  const Buffer result = allocate(device, 8);
  stream.launch({}, {buffer}, [&](void* commands) {
    fill_natively(commands, buffer, 6);
    mtl::commit(commands);
  });
  copy(result, buffer, stream);
  EXPECT_EQ(read(result), Bytes(8, 6));
}

TEST_F(Metal, SharedAndPrivateBuffersCanBeAdopted) {
  const Ref shared = new_native_buffer(0);
  const Ref hidden = new_native_buffer(0x20);
  const Buffer visible = adopt(shared, 5, 20);
  const Buffer on_gpu = adopt(hidden, 7, 20);
  EXPECT_EQ(on_gpu.location(), MemoryLocation::Device);
  copy(on_gpu, buffer_of(device, pattern(20)), stream);
  copy(visible, on_gpu, other);
  const AutoreleasePool pool;
  EXPECT_EQ(BufferView(visible).as_bytes().data(), host_bytes(shared) + 5);
  EXPECT_EQ(read(visible), pattern(20));
}

TEST_F(Metal, ForeignObjectsThatMetalWouldAbortOnAreRefused) {
  const Ref buffer = new_native_buffer(0);
  const Ref managed = new_native_buffer(0x10);
  EXPECT_TRUE(throws(OutOfRange, [&] { static_cast<void>(adopt(buffer, 1)); }, {"64"}));
  EXPECT_TRUE(throws(Unsupported, [&] { static_cast<void>(adopt(managed)); }, {"managed"}));
  EXPECT_TRUE(throws(InvalidArgument, [&] { static_cast<void>(adopt(stream.native_handle())); },
                     {"not an MTLBuffer"}));
  const auto borrow = [&](Id queue) {
    return [=, this] { static_cast<void>(Stream::borrow(device, queue)); };
  };
  EXPECT_TRUE(throws(InvalidArgument, borrow(buffer), {"not an MTLCommandQueue"}));
  EXPECT_TRUE(throws(InvalidArgument, borrow(nullptr), {"not an MTLCommandQueue"}));

  const Stream elsewhere(simulate({.name = "Another"}).device);
  const Buffer theirs = allocate(elsewhere.device(), 64);
  Id their_buffer = theirs.handle().get<BufferHandle::Kind::Metal>();
  EXPECT_TRUE(throws(DeviceMismatch, borrow(elsewhere.native_handle()), {"Another"}));
  EXPECT_TRUE(throws(DeviceMismatch, [&] { static_cast<void>(adopt(their_buffer)); }, {"Another"}));
}

// This test calls the back end directly, because the library's threads release a queue at an
// unpredictable time.
TEST_F(Metal, EveryObjectIsReleased) {
  const Counts before = counts();
  {
    const auto opened = make_driver(metal_double::library_path())->open(0);
    const backend::Allocation memory = opened->allocate(16 * KiB, MemoryLocation::Device);
    const backend::Region start{opened.get(), &memory};
    const auto first = opened->make_queue();
    const auto second = opened->borrow_queue(first->native_handle());
    std::array<std::byte, 5> host{};
    first->upload(start, host.data(), host.size());
    first->copy(start + 101, start + 1, 50);
    first->mark(true)->wait();
    second->fill(start, {}, std::span(host).first(2));
    second->download(host.data(), start, host.size());
    second->copy(start + 200, start, 8);
    metal_double::fail_copy(0);
    EXPECT_THROW(second->mark(false)->wait(), Error);
    opened->free(memory);
  }
  EXPECT_EQ(live_objects_since(before), 0);
}

}  // namespace
}  // namespace ferry::metal
