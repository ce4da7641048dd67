#include <chrono>
#include <optional>

#include "conformance/fixture.hpp"

namespace ferry::conformance {

TEST_P(Failure, ACallThatThrowsChangesNothing) {
  const BufferView wide = tensor(std::vector(32, 1.0F), Shape{4, 8});
  const BufferView narrow = tensor(std::vector(24, 2.0F), Shape{4, 6});
  EXPECT_TRUE(
      throws(InvalidArgument, [&] { copy(narrow, wide, stream); },
             {"copy: source is f32[4, 8] (128 bytes) but destination is f32[4, 6] (96 bytes)"}));
  EXPECT_TRUE(throws(InvalidArgument,
                     [&] { copy_batch({{narrow, wide.sliced(1, 0, 6)}, {narrow, wide}}, stream); },
                     {"pair 1"}));
  stream.synchronize();
  EXPECT_EQ(values_of<float>(narrow), std::vector(24, 2.0F));
}

TEST_P(Failure, EveryQueryReportsTheSameErrorEachTime) {
  const TimedEvaluation timing = stream.timed([&] { fail_on(stream, {}, "the cause"); });
  const Event event = timing.event();
  const std::vector<std::function<void()>> queries{
      [&] { event.synchronize(); },
      [&] { static_cast<void>(event.is_complete()); },
      [&] { static_cast<void>(event.wait_for(std::chrono::seconds(0))); },
      [&] { stream.synchronize(); },
      [&] { timing.synchronize(); },
      [&] { static_cast<void>(timing.is_complete()); },
      [&] { static_cast<void>(timing.elapsed()); },
      [&] { static_cast<void>(timing.try_elapsed()); }};
  for (int round = 0; round < 2; ++round) {
    for (const auto& query : queries) EXPECT_TRUE(throws(TaskFailed, query, {"the cause"}));
  }
  EXPECT_EQ(event.status().state, EventState::Failed);
  EXPECT_EQ(event.status().error.value().code(), TaskFailed);
  EXPECT_NE(to_string(event).find("the cause"), std::string::npos);
  EXPECT_NE(to_string(timing).find("the cause"), std::string::npos);
}

TEST_P(Failure, WhateverATaskThrowsIsTaskFailed) {
  EXPECT_TRUE(fails(stream.submit([] { throw 42; }), TaskFailed));
  const auto lie = [](void*) { throw Error(DeviceLost, "not really"); };
  EXPECT_TRUE(fails(other.launch({}, {}, lie), TaskFailed, {"not really"}));
  EXPECT_EQ(read(buffer_of({1})), Bytes{1});
}

TEST_P(Failure, LaterWorkIsSkippedWithTheFirstError) {
  Bytes host(4, 0);
  const Buffer source = buffer_of(Bytes(4, 1));
  const Event elsewhere = fail_on(other, {}, "second");
  EXPECT_TRUE(fails(elsewhere, TaskFailed));
  const Gate gate(stream);
  fail_on(stream, {}, "first");
  stream.wait_event(elsewhere);
  const Event skipped = copy(BufferView::wrap(host.data(), 4), source, stream);
  stream.submit([] { ADD_FAILURE() << "a skipped task ran"; });
  stream.launch({}, {}, [](void*) { ADD_FAILURE() << "a skipped launch ran"; });
  gate.open();
  EXPECT_TRUE(fails(skipped, TaskFailed, {"first"}));
  EXPECT_TRUE(fails(stream.record(), TaskFailed, {"first"}));
  EXPECT_EQ(host, Bytes(4, 0));
}

TEST_P(Failure, ItOutlastsTheStreamGoingIdle) {
  Bytes host(4, 0);
  const Buffer source = buffer_of(Bytes(4, 1));
  EXPECT_TRUE(fails(fail_on(stream), TaskFailed));
  EXPECT_TRUE(fails(copy(BufferView::wrap(host.data(), 4), source, stream), TaskFailed, {"boom"}));
  EXPECT_EQ(host, Bytes(4, 0));
}

TEST_P(Failure, ItReachesStreamsThatWait) {
  other.wait_event(fail_on(stream));
  EXPECT_TRUE(fails(fill(allocate(4), 0, other), TaskFailed, {"boom"}));
}

TEST_P(Failure, ItReachesReadersOfUnwrittenBytesAndTheirReaders) {
  const Buffer broken = buffer_of(Bytes(16, 1));
  const Buffer derived = allocate(4);
  const Gate gate(stream);
  fail_on(stream, {{broken, 4, 4}});
  const Event early_reader = copy(derived, {broken, 7, 4}, other);
  gate.open();
  EXPECT_TRUE(fails(early_reader, TaskFailed, {"boom"}));
  EXPECT_TRUE(throws(TaskFailed, [&] { read(broken); }, {"boom"}));
  EXPECT_TRUE(throws(TaskFailed, [&] { read(derived); }, {"boom"}));
  EXPECT_EQ(read({broken, 0, 4}), Bytes(4, 1));
  EXPECT_EQ(read({broken, 8, 8}), Bytes(8, 1));
}

TEST_P(Failure, TheHostIsRefusedUnwrittenBytes) {
  HostTransferBuffer host = staged(Bytes(8, 1));
  fail_on(stream, {host});
  EXPECT_TRUE(throws(TaskFailed, [&] { static_cast<void>(host.as_bytes()); }));
  EXPECT_TRUE(throws(TaskFailed, [&] { static_cast<void>(host.as_writable_bytes()); }));
  fill(host, 0, other);
  EXPECT_EQ(host.as_writable_bytes()[7], std::byte{0});
}

TEST_P(Failure, ItSpreadsToNothingElse) {
  const Buffer input = buffer_of(Bytes(8, 1));
  const Buffer output = allocate(8);
  const Gate gate(stream);
  stream.submit({input}, {output}, [] { throw std::runtime_error("boom"); });
  fill(output, std::uint8_t{2}, other);  // Both wait only to overwrite.
  fill({input, 0, 4}, std::uint8_t{3}, other);
  const Buffer result = allocate(8);
  copy(result, output, other);
  gate.open();
  other.synchronize();
  EXPECT_EQ(read(result), Bytes(8, 2));
  EXPECT_EQ(read(input), (Bytes{3, 3, 3, 3, 1, 1, 1, 1}));
}

TEST_P(Failure, ABatchMayReadWhatItHasMended) {
  const BufferView good = tensor(iota<int>(4));
  const BufferView result = tensor(std::vector(4, 0));
  const BufferView broken = tensor(std::vector(4, 0));
  const auto batch_that_mends = [&](std::int64_t count) {
    const Stream own(device);
    fail_on(Stream(device), {broken});
    return copy_batch({{broken.sliced(0, 2, count), good.sliced(0, 2, count)},
                       {broken.sliced(0, 0, 2), good.sliced(0, 0, 2)},
                       {result, broken}},
                      own);
  };
  EXPECT_TRUE(fails(batch_that_mends(3), TaskFailed));
  batch_that_mends(4).synchronize();
  EXPECT_EQ(values_of<int>(result), iota<int>(4));
}

TEST_P(Failure, OnlyBytesThatWereCertainlyOverwrittenAreMended) {
  const BufferView matrix = tensor(iota<int>(16), Shape{4, 4});
  const auto is_broken = [&](const BufferView& view) {
    return throws(TaskFailed, [&] { read(view); });
  };
  fail_on(stream, {matrix});
  fill(matrix.sliced(1, 0, 4, 3), 0, other);
  scatter(matrix, tensor(iota<int>(4), Shape{1, 4}), {2}, other);
  other.synchronize();
  EXPECT_TRUE(is_broken(matrix.sliced(0, 1, 2)));
  EXPECT_TRUE(is_broken(matrix.sliced(0, 3, 4)));
  EXPECT_EQ(values_of<int>(matrix.sliced(0, 2, 3)), iota<int>(4));
  EXPECT_EQ(values_of<int>(matrix.sliced(1, 0, 1)), std::vector(4, 0));

  fill(matrix.sliced(0, 0, 2), 5, other);
  EXPECT_EQ(values_of<int>(matrix.sliced(0, 0, 2)), std::vector(8, 5));
  EXPECT_TRUE(is_broken(matrix));
  fill(matrix.permuted({1, 0}), 6, other);
  EXPECT_EQ(values_of<int>(matrix), std::vector(16, 6));
}

TEST_P(Failure, ASkippedScatterSpoilsOnlyItsRows) {
  const BufferView cache = tensor(iota<int>(8), Shape{4, 2});
  const BufferView rows = tensor(std::vector(4, 9), Shape{2, 2});
  fail_on(stream);
  scatter(cache, rows, {3, 1}, stream);
  gather(rows, cache, {2, 0}, other);
  EXPECT_EQ(values_of<int>(rows), (std::vector{4, 5, 0, 1}));
  EXPECT_TRUE(fails(gather(rows, cache, {2, 1}, other), TaskFailed));
}

TEST_P(Failure, ReadingBehindAPendingRepairSucceeds) {
  const Buffer buffer = allocate(8);
  const Buffer good = buffer_of(Bytes(8, 4));
  const Buffer result = allocate(8);
  EXPECT_TRUE(fails(fail_on(stream, {buffer}), TaskFailed));
  Guard held = hold(other);
  copy(buffer, good, other);
  copy(result, buffer, other);
  held.reset();
  EXPECT_EQ(read(result), Bytes(8, 4));
}

TEST_P(Failure, RecoveryCoversOnlyLaterWork) {
  const Gate gate(stream);
  const Event failed = fail_on(stream);
  const Event skipped = fill(allocate(4), 0, stream);
  stream.recover();
  const Event after = stream.submit([&] { EXPECT_EQ(skipped.status().state, EventState::Failed); });
  gate.open();
  stream.synchronize();
  EXPECT_TRUE(after.is_complete());
  EXPECT_TRUE(fails(failed, TaskFailed));
}

TEST_P(Failure, BlockingCallsPoisonNoStream) {
  const TypedBuffer<int> broken(device, 2);
  fail_on(other, {broken});
  std::vector<int> values(2);
  EXPECT_TRUE(throws(TaskFailed, [&] { broken.copy_to_host(values); }));
  device.default_stream().synchronize();
  broken.fill(1);
  broken.copy_to_host(values);
  EXPECT_EQ(values, (std::vector{1, 1}));
}

TEST_P(Failure, RecycledMemoryHasNoMarks) {
  std::optional<Buffer> first = allocate(MiB);
  const BufferHandle handle = first->handle();
  EXPECT_TRUE(fails(fail_on(stream, {*first}), TaskFailed));
  first.reset();
  const Buffer second = allocate(MiB);
  ASSERT_EQ(second.handle(), handle);
  other.submit({second}, {}, [] {}).synchronize();
}

TEST_P(Failure, TheSecondOfThreeCopiesFailsOnTheDevice) {
  FERRY_REQUIRE_CONTROL(fail_copy, "cannot be made to fail");
  const std::array buffers{buffer_of(pattern(64)), allocate(64), allocate(64), allocate(64)};
  Guard held = hold(stream);
  controls.fail_copy(1);
  const Event first = copy(buffers[1], buffers[0], stream);
  const Event second = copy(buffers[2], buffers[1], stream);
  const Event third = copy(buffers[3], buffers[2], stream);
  held.reset();
  first.synchronize();
  EXPECT_THROW(third.synchronize(), Error);
  const Error cause = second.status().error.value();
  EXPECT_TRUE(fails(third, cause.code(), {cause.what()}));
  EXPECT_TRUE(throws(cause.code(), [&] { read(buffers[3]); }));
  EXPECT_EQ(read(buffers[1]), pattern(64));

  stream.recover();
  copy(buffers[3], buffers[1], stream).synchronize();
  EXPECT_EQ(read(buffers[3]), pattern(64));
}

TEST_P(Failure, AChunkOfAStagedTransferFailsOnTheDevice) {
  FERRY_REQUIRE_CONTROL(fail_copy, "cannot be made to fail");
  if (allocate(1).location() != MemoryLocation::Device) {
    GTEST_SKIP() << "skipped: the host sees this device's memory, so nothing is staged";
  }
  const BufferView narrow = testing::allocate(cpu, 5 * MiB);
  const BufferView wide = BufferView(testing::allocate(cpu, 20 * MiB)).typed(DType::F32);
  const BufferView on_device = BufferView(allocate(5 * MiB)).typed(DType::U8);
  fill(wide, 0, stream).synchronize();
  controls.fail_copy(1);
  EXPECT_THROW(copy(on_device, wide, stream).synchronize(), Error);
  EXPECT_THROW(copy(narrow, on_device, other).synchronize(), Error);
  stream.recover();
  copy(on_device, wide, stream);
  EXPECT_TRUE(same_bytes(read(on_device), Bytes(5 * MiB, 0)));
}

TEST_P(Failure, ALostDeviceFailsAllItsWorkAndNoOthers) {
  FERRY_REQUIRE_CONTROL(expendable_device, "cannot be lost on command");
  const auto [doomed, lose] = controls.expendable_device();
  const Stream first(doomed);
  const Stream second(doomed);
  const Buffer buffer = testing::buffer_of(doomed, pattern(64));
  const Gate gate(second);
  gate.await_entry();
  const Event pending = second.submit([] { ADD_FAILURE() << "a task of a lost device ran"; });
  lose();
  EXPECT_TRUE(fails(copy({buffer, 0, 8}, {buffer, 8, 8}, first), DeviceLost));
  gate.open();
  EXPECT_TRUE(fails(pending, DeviceLost));
  first.recover();
  EXPECT_TRUE(fails(first.record(), DeviceLost));
  EXPECT_TRUE(fails(copy(testing::allocate(cpu, 8), {buffer, 32, 8}, Stream(cpu)), DeviceLost));
  EXPECT_TRUE(throws(DeviceLost, [lost = doomed] { testing::allocate(lost, 64); }));
  EXPECT_EQ(std::ranges::count(devices(), doomed), 0);
  EXPECT_EQ(read(testing::buffer_of(cpu, {1, 2})), (Bytes{1, 2}));
}

}  // namespace ferry::conformance
