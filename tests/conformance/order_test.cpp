#include <atomic>
#include <future>
#include <thread>

#include "conformance/fixture.hpp"

namespace ferry::conformance {

TEST_P(Order, AStreamRunsItsWorkInOrder) {
  const Buffer buffer = allocate(4);
  HostTransferBuffer host = transfer_buffer<int>({1});
  std::vector<int> seen;
  Guard held = hold(stream);
  for (int i = 0; i < 50; ++i) {
    fill(buffer, i, stream);
    copy(host, buffer, stream);
    stream.submit({host}, {}, [&] { seen.push_back(host.as_span<int>()[0]); });
  }
  held.reset();
  stream.synchronize();
  EXPECT_EQ(seen, iota<int>(50));
}

TEST_P(Order, BlockedTasksHoldUpNoOtherStream) {
  std::vector<Gate> gates;
  while (gates.size() < 2 * worker_threads() + 24) gates.emplace_back(Stream(device));
  for (const Gate& gate : gates) gate.await_entry();
  const Bytes bytes = pattern(9 * MiB);
  EXPECT_TRUE(same_bytes(read(buffer_of(bytes)), bytes));
  stream.submit([] {}).synchronize();
}

TEST_P(Order, BlocksOfOnePoolNeitherWaitForEachOtherNorShareFailures) {
  const BufferView pool = tensor(iota<int>(std::size_t{2} * 64), Shape{2, 64});
  const auto block = [&](int index) { return pool.sliced(1, index, index + 1); };
  const BufferView picked = tensor(std::vector(6, 0), Shape{2, 3});
  const Gate gate(stream);
  const Event failed = fail_on(stream, {block(10)});

  copy(block(41), block(40), other);
  gather(picked, pool, {3, 60, 41}, other, 1);
  scatter(pool, picked, {9, 11, 63}, other, 1).synchronize();
  EXPECT_EQ(values_of<int>(block(63)), (std::vector{40, 104}));
  const Event overlapping = gather(picked, pool, {3, 10, 60}, other, 1);
  EXPECT_TRUE(stays_pending(overlapping));

  gate.open();
  EXPECT_TRUE(fails(overlapping, TaskFailed));
  EXPECT_EQ(values_of<int>(block(11)), (std::vector{60, 124}));
  other.recover();
  // A task that succeeds clears the failure from the memory that it declared as written.
  other.submit({}, {block(10)}, [] {});
  EXPECT_NO_THROW(read(pool));
}

TEST_P(Order, ATaskOwnsTheElementsThatItDeclaredButNotTheGaps) {
  const BufferView pool = tensor_of(cpu, iota<int>(8), Shape{2, 4});
  const BufferView mine = pool.sliced(1, 0, 2);
  const BufferView theirs = pool.sliced(1, 2, 3);
  const Gate gate(other, {}, {theirs});
  const auto task = [&] {
    EXPECT_EQ(mine.as_writable_bytes().size(), 6 * sizeof(int));
    EXPECT_TRUE(pending_accesses(mine.sliced(1, 1, 2)).empty());
    EXPECT_EQ(pending_writes(theirs.sliced(0, 0, 1)).size(), 1);
  };
  stream.submit({}, {mine}, task).synchronize();
}

TEST_P(Order, ATaskMayTakeAllThatAViewOfItsOwnSpans) {
  const BufferView mine = tensor_of(cpu, iota<int>(8), Shape{2, 4}).sliced(1, 0, 2);
  const auto task = [&] { EXPECT_EQ(BufferView(mine, 0, 24).as_writable_bytes().size(), 24); };
  stream.submit({}, {mine}, task).synchronize();
}

TEST_P(Order, TheHostGetsTheGapsOfAViewOnlyOnceTheyAreWritten) {
  const BufferView pool = tensor_of(cpu, iota<int>(8), Shape{2, 4});
  fail_on(other, {pool.sliced(1, 2, 3)});
  EXPECT_THROW(std::ignore = pool.sliced(1, 0, 2).as_bytes(), Error);
}

TEST_P(Order, AStalledTransferStarvesNoOther) {
  const Bytes bytes = pattern(20 * MiB);
  const BufferView source = BufferView::wrap(bytes.data(), bytes.size());
  const Buffer first = allocate(bytes.size());
  const Buffer second = allocate(bytes.size());
  Guard held = hold(stream);
  const Event stalled = copy(first, source, stream);
  copy(second, source, other).synchronize();
  EXPECT_TRUE(stays_pending(stalled));
  held.reset();
  EXPECT_TRUE(same_bytes(read(first), bytes));
  EXPECT_TRUE(same_bytes(read(second), bytes));
}

TEST_P(Order, SubmittingNeverWaits) {
  const TypedBuffer<int> buffer(device, 4);
  const TypedBuffer<int> target(device, 4);
  Guard held = hold(stream);
  for (int i = 0; i < 100; ++i) buffer.copy_from_host_async(std::vector{i, 2, 3, 4}, stream);
  gather(target, buffer, {3, 2, 1, 0}, stream);
  stream.launch({target}, {}, [](void*) {});
  stream.wait_event(other.record());
  stream.recover();
  const TimedEvaluation timing = stream.timed([&] { buffer.fill_async(0, stream); });
  EXPECT_TRUE(stays_pending(timing.event()));
  held.reset();
  EXPECT_EQ(values_of<int>(target), (std::vector{4, 3, 2, 99}));
  stream.synchronize();
}

TEST_P(Order, OneEventOrdersManyStreams) {
  Guard held = hold(stream);
  const Event event = fill(allocate(8), 1, stream);
  const Stream third(device);
  other.wait_event(event);
  event.wait_on(third);
  const Event later = fill(allocate(8), 2, other);
  const Event task = third.submit([&] { EXPECT_TRUE(event.is_complete()); });
  EXPECT_TRUE(stays_pending(later));
  EXPECT_TRUE(stays_pending(task));
  held.reset();
  later.synchronize();
  task.synchronize();
}

TEST_P(Order, AnEventOfAnotherDeviceIsRefused) {
  stream.wait_event(Event());
  stream.synchronize();
  if (device == cpu) GTEST_SKIP() << "skipped: this device is the CPU, so there is no other";
  const Event event = Stream(cpu).record();
  EXPECT_TRUE(throws(DeviceMismatch, [&] { stream.wait_event(event); }, {"cpu", device.name()}));
}

TEST_P(Order, AReadWaitsForAnEarlierWrite) {
  const Buffer shared = buffer_of(Bytes(64, 0));
  const Buffer result = allocate(64);
  Guard held = hold(stream);
  fill(shared, std::uint8_t{7}, stream);
  EXPECT_TRUE(stays_pending(copy(result, shared, other)));
  held.reset();
  EXPECT_EQ(read(result), Bytes(64, 7));
}

TEST_P(Order, AWriteWaitsForEveryEarlierRead) {
  const Buffer shared = buffer_of(Bytes(64, 1));
  const Buffer result = allocate(64);
  Guard held = hold(stream);
  copy(result, shared, stream);
  copy(allocate(64), shared, Stream(device)).synchronize();  // A later reader that ends first.
  EXPECT_TRUE(stays_pending(fill(shared, std::uint8_t{2}, other)));
  held.reset();
  EXPECT_EQ(read(result), Bytes(64, 1));
  EXPECT_EQ(read(shared), Bytes(64, 2));
}

TEST_P(Order, AWriteWaitsForAnEarlierWriteToAnyOfItsBytes) {
  const Buffer shared = allocate(7);
  Guard held = hold(stream);
  fill({shared, 0, 4}, std::uint8_t{1}, stream);
  EXPECT_TRUE(stays_pending(fill({shared, 3, 4}, std::uint8_t{2}, other)));
  held.reset();
  EXPECT_EQ(read(shared), (Bytes{1, 1, 1, 2, 2, 2, 2}));
}

TEST_P(Order, ConflictsAreOrderedAcrossDevices) {
  const Buffer host = testing::buffer_of(cpu, Bytes(64, 0));
  const Buffer result = allocate(64);
  const Stream host_stream(cpu);
  const Gate gate(host_stream);
  fill(host, std::uint8_t{5}, host_stream);
  EXPECT_TRUE(stays_pending(copy(result, host, stream)));
  gate.open();
  EXPECT_EQ(read(result), Bytes(64, 5));
}

TEST_P(Order, ReadersAndDisjointRangesStayConcurrent) {
  const Buffer shared = buffer_of(Bytes(64, 1));
  const Gate gate(stream, {{shared, 0, 16}}, {{shared, 16, 16}});
  gate.await_entry();
  fill({shared, 32, 32}, std::uint8_t{2}, other).synchronize();
  EXPECT_EQ(read({shared, 0, 16}), Bytes(16, 1));
  EXPECT_EQ(read({shared, 32, 32}), Bytes(32, 2));
}

TEST_P(Order, ViewsOfTheSameAddressesMeet) {
  Bytes memory(300, 0);
  const auto wrap = [&](std::size_t at, std::size_t size) {
    return BufferView::wrap(memory.data() + at, size);
  };
  const Buffer ones = buffer_of(Bytes(100, 1));
  const Buffer result = allocate(200);
  Guard held = hold(stream);
  copy(wrap(0, 100), ones, stream);
  copy(wrap(200, 100), ones, stream);
  EXPECT_TRUE(stays_pending(copy(result, wrap(50, 200), other)));
  EXPECT_EQ(wrap(100, 100).as_bytes().size(), 100);  // Nothing writes the gap.
  held.reset();
  Bytes expected(200, 1);
  std::fill_n(expected.begin() + 50, 100, 0);
  EXPECT_EQ(read(result), expected);
}

TEST_P(Order, AWrappedPointerMeetsTheBufferThatItCameFrom) {
  const HostTransferBuffer host = staged(Bytes(64, 0));
  const std::byte* pointer = host.as_bytes().data();
  const Buffer source = buffer_of(Bytes(64, 3));
  const Buffer result = allocate(32);
  Guard held = hold(stream);
  copy(host, source, stream);
  EXPECT_TRUE(stays_pending(copy(result, BufferView::wrap(pointer + 32, 32), other)));
  held.reset();
  EXPECT_EQ(read(result), Bytes(32, 3));
}

TEST_P(Order, AnAdoptedHandleMeetsTheBufferThatItCameFrom) {
  const Buffer original = buffer_of(Bytes(64, 0));
  const Buffer alias = Buffer::adopt(device, {32, any_usage}, original.handle().subrange(32, 32));
  const Buffer result = allocate(32);
  Guard held = hold(stream);
  fill({original, 32, 32}, std::uint8_t{9}, stream);
  EXPECT_TRUE(stays_pending(copy(result, alias, other)));
  held.reset();
  EXPECT_EQ(read(result), Bytes(32, 9));
}

TEST_P(Order, OpposedCopiesFromManyThreadsNeverDeadlock) {
  const std::array buffers{buffer_of(Bytes(256, 4)), buffer_of(Bytes(256, 4))};
  in_threads(4, [&](int thread) {
    const Stream own(device);
    const auto to = static_cast<std::size_t>(thread % 2);
    for (int i = 0; i < 100; ++i) copy(buffers[to], buffers[1 - to], own);
    own.synchronize();
  });
  EXPECT_EQ(read(buffers[0]), Bytes(256, 4));
}

TEST_P(Order, WritingASourceWaitsForItsUpload) {
  HostTransferBuffer source = staged(Bytes(64, 1));
  const Buffer target = allocate(64);
  Guard held = hold(stream);
  const Event upload = copy(target, source, stream);
  EXPECT_EQ(source.as_bytes().size(), 64);  // Reading does not wait for a reader.
  std::thread writer([&] {
    const auto bytes = source.as_writable_bytes();
    EXPECT_TRUE(upload.is_complete());
    std::ranges::fill(bytes, std::byte{2});
  });
  EXPECT_TRUE(stays_pending(upload));
  held.reset();
  writer.join();
  EXPECT_EQ(read(target), Bytes(64, 1));
}

TEST_P(Order, APendingDownloadIsNeverSeenStale) {
  const Array array = Array::full({1000}, 7.0F, stream);
  Guard held = hold(stream);
  const auto parts =
      HostTransferBuffer::copy_from_array(array, HostTransferPolicy::Transfer, stream).into_parts();
  std::thread reader([&] {
    EXPECT_EQ(std::ranges::count(parts.first.as_span<float>(), 7.0F), 1000);
    EXPECT_TRUE(parts.second.is_complete());
  });
  EXPECT_TRUE(stays_pending(parts.second));
  held.reset();
  reader.join();
}

TEST_P(Order, ACastingUploadSeesTheDownloadBeforeIt) {
  const BufferView sevens = tensor(std::vector(100, 7.0F));
  HostTransferBuffer host = transfer_buffer<float>({100});
  std::ranges::fill(host.as_writable_span<float>(), 0.0F);
  const BufferView halves = BufferView(allocate(200)).typed(DType::F16);
  Guard held = hold(stream);
  copy(host, sevens, stream);
  EXPECT_TRUE(stays_pending(copy(halves, host, stream)));
  held.reset();
  EXPECT_EQ(values_of<std::uint16_t>(halves), std::vector<std::uint16_t>(100, 0x4700));
}

TEST_P(Order, ATaskReachesWhatItDeclaredWithoutWaiting) {
  const Buffer host = testing::buffer_of(cpu, Bytes(8, 1));
  const Gate gate(stream);
  const Event task = stream.submit({}, {{host, 0, 4}, {host, 4, 4}}, [view = BufferView(host)] {
    std::ranges::fill(view.as_writable_bytes(), std::byte{2});
    EXPECT_EQ(view.as_bytes()[7], std::byte{2});
  });
  fill({host, 0, 1}, std::uint8_t{3}, other);  // A later write, which the task must not wait for.
  gate.open();
  task.synchronize();
  EXPECT_EQ(read(host), (Bytes{3, 2, 2, 2, 2, 2, 2, 2}));
}

TEST_P(Order, ATaskReachesDeviceMemoryByBlockingCalls) {
  const TypedBuffer<int> buffer(device, 1);
  const Gate gate(stream);
  buffer.fill_async(20, stream);
  stream.submit({buffer}, {buffer}, [&] {
    std::vector<int> value(1);
    buffer.copy_to_host(value);
    buffer.fill(value[0] + 1);
  });
  const BufferView later = tensor(std::vector{0});
  copy(later, buffer, other);
  gate.open();
  EXPECT_EQ(values_of<int>(later), std::vector{21});
}

TEST_P(Order, ALaunchSeesFinishedBytesFromTheHost) {
  const HostTransferBuffer host = staged({0});
  const Buffer source = buffer_of({9});
  Guard held = hold(stream);
  copy(host, source, stream);
  const Event launched =
      stream.launch({host}, {}, [&](void*) { EXPECT_EQ(host.as_bytes()[0], std::byte{9}); });
  EXPECT_TRUE(stays_pending(launched));
  held.reset();
  launched.synchronize();
}

TEST_P(Order, ATaskCannotWaitForWhatFollowsIt) {
  const Buffer buffer = allocate(8);
  std::promise<Event> later;
  const Event task = stream.submit({}, {buffer}, [&] {
    EXPECT_TRUE(fails(later.get_future().get(), InvalidState, {"never end"}));
    EXPECT_TRUE(throws(InvalidState, [&] { stream.synchronize(); }));
    EXPECT_TRUE(throws(InvalidState, [&] { read(buffer); }));
  });
  later.set_value(fill(buffer, 0, other));
  task.synchronize();
  other.synchronize();
}

TEST_P(Order, TwoTasksCannotWaitForEachOther) {
  std::promise<void> both_submitted;
  const std::shared_future<void> ready = both_submitted.get_future();
  std::atomic<int> refusals = 0;
  const auto wait_for = [&](const Stream& awaited) {
    return [&] {
      ready.wait();
      if (throws(InvalidState, [&] { awaited.synchronize(); })) ++refusals;
    };
  };
  stream.submit(wait_for(other));
  other.submit(wait_for(stream));
  both_submitted.set_value();
  stream.synchronize();
  other.synchronize();
  EXPECT_EQ(refusals, 1);
}

TEST_P(Order, ATaskMayWaitForIndependentWork) {
  const Gate gate(other);
  const Event task = stream.submit([&] { gate.event().synchronize(); });
  EXPECT_TRUE(stays_pending(task));
  gate.open();
  task.synchronize();
}

}  // namespace ferry::conformance
