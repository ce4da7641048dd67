#include "support/support.hpp"

namespace ferry::testing {
namespace {

TEST(Pending, ListsWhatHostAccessWouldWaitFor) {
  const Buffer buffer = allocate(Device::cpu(), 64);
  const BufferView written(buffer, 0, 16);
  const BufferView only_read(buffer, 16, 16);
  const Gate gate(Stream(Device::cpu()), {only_read}, {written});

  EXPECT_EQ(pending_writes(written).size(), 1U);
  EXPECT_TRUE(pending_writes(only_read).empty());
  EXPECT_TRUE(pending_accesses({buffer, 32, 32}).empty());
  const std::vector<Event> readers = pending_accesses(only_read);
  ASSERT_EQ(readers.size(), 1U);

  gate.open();
  readers.front().synchronize();
  EXPECT_TRUE(pending_accesses(buffer).empty());
}

TEST(Pending, ATaskIsNotInItsOwnWay) {
  const Buffer buffer = allocate(Device::cpu(), 64);
  const auto task = [&] {
    EXPECT_TRUE(pending_writes(buffer).empty());
    EXPECT_TRUE(pending_accesses(buffer).empty());
  };
  Stream(Device::cpu()).submit({}, {buffer}, task).synchronize();
}

TEST(Pending, MemoryIsSettledUnlessWorkUsesItOrHasFailedOnIt) {
  std::array<std::byte, 64> memory{};
  const std::span<std::byte> first = std::span(memory).first(32);
  EXPECT_TRUE(is_settled(memory));

  const BufferView view = BufferView::wrap(first);
  const Stream stream(Device::cpu());
  const Gate gate(stream, {view});
  EXPECT_FALSE(is_settled(memory));
  EXPECT_TRUE(is_settled(std::span(memory).last(32)));
  gate.open();
  stream.synchronize();
  EXPECT_TRUE(is_settled(memory));

  EXPECT_TRUE(fails(fail_on(stream, {view}), ErrorCode::TaskFailed));
  EXPECT_FALSE(is_settled(first));
}

using backend::Axis;

bool copies_bytes(std::byte* dst, const std::byte* src, const std::vector<Axis>& axes) {
  return copy_if_settled(dst, src, {DType::U8, DType::U8, axes});
}

TEST(CopyIfSettled, TransposesReversesAndCasts) {
  const std::array<std::int16_t, 6> src{1, 2, 3, 4, 5, 6};
  std::array<float, 6> dst{};
  const std::array<Axis, 2> axes{{{2, 4, 6}, {3, 8, -2}}};
  EXPECT_TRUE(copy_if_settled(reinterpret_cast<std::byte*>(dst.data()),
                              reinterpret_cast<const std::byte*>(&src[2]),
                              {DType::F32, DType::I16, axes}));
  EXPECT_EQ(dst, (std::array<float, 6>{3, 6, 2, 5, 1, 4}));
}

TEST(CopyIfSettled, LeavesMemoryThatWorkUsesOrHasFailedOn) {
  std::array<std::byte, 64> memory{std::byte{7}};
  std::byte* free = memory.data();
  std::byte* busy = memory.data() + 48;
  const BufferView view = BufferView::wrap(std::span(busy, 16));
  const Stream stream(Device::cpu());
  const Gate gate(stream, {}, {view});
  EXPECT_FALSE(copies_bytes(busy, free, {{16, 1, 1}}));
  EXPECT_FALSE(copies_bytes(free, busy, {{16, 1, 1}}));
  EXPECT_FALSE(copies_bytes(free + 16, free, {{2, 32, 1}}));  // Only its last byte is in use.
  EXPECT_EQ(memory, (std::array<std::byte, 64>{std::byte{7}}));
  EXPECT_TRUE(copies_bytes(free + 32, free, {{16, 1, 1}}));

  gate.open();
  EXPECT_TRUE(fails(fail_on(stream, {view}), ErrorCode::TaskFailed));
  EXPECT_FALSE(copies_bytes(free, busy, {{16, 1, 1}}));
}

TEST(CopyIfSettled, LeavesWhatNeedsMoreThanAKernel) {
  std::array<std::byte, 64> memory{std::byte{7}};
  std::byte* src = memory.data();
  std::byte* dst = memory.data() + 32;
  EXPECT_FALSE(copies_bytes(src + 15, src, {{16, 1, 1}}));
  EXPECT_FALSE(copies_bytes(dst, src, {{18, -1, 1}}));
  EXPECT_FALSE(copies_bytes(dst, src, {{2, 0, 1}}));
  EXPECT_FALSE(copies_bytes(dst, src, {{3, 1, 1}, {2, 2, 3}}));
  EXPECT_FALSE(copies_bytes(dst, src, {{0, 1, 1}}));
  EXPECT_FALSE(copies_bytes(dst, src, {{-1, 1, 1}}));
  EXPECT_FALSE(copies_bytes(dst, src, {{INT64_MAX, 2, 0}}));
  EXPECT_FALSE(copies_bytes(dst, src, {{2, INT64_MIN, 1}}));
  EXPECT_FALSE(copies_bytes(nullptr, src, {{1, 1, 1}}));
  EXPECT_FALSE(copy_if_settled(dst, src, {DType::QInt32, DType::QInt32, {}}));
  EXPECT_EQ(memory, (std::array<std::byte, 64>{std::byte{7}}));
}

TEST(SynchronousStream, FinishesALargeCopyInTheCall) {
  const Bytes bytes = pattern(4 * MiB);
  const Buffer dst = allocate(Device::cpu(), bytes.size());
  EXPECT_TRUE(copy(dst, buffer_of(Device::cpu(), bytes), Stream::synchronous()).is_complete());
  EXPECT_TRUE(same_bytes(read(dst), bytes));
}

TEST(SynchronousStream, QueuesBehindOtherWorkAndTakesOnItsFailure) {
  const Buffer src = buffer_of(Device::cpu(), pattern(MiB));
  const Buffer dst = allocate(Device::cpu(), MiB);
  const Stream other(Device::cpu());
  const Gate gate(other);
  fail_on(other, {src});
  const Event copied = copy(dst, src, Stream::synchronous());
  EXPECT_TRUE(stays_pending(copied));
  gate.open();
  EXPECT_TRUE(fails(copied, ErrorCode::TaskFailed));
}

}  // namespace
}  // namespace ferry::testing
