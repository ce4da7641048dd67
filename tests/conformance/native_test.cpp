#include <thread>

#include "conformance/fixture.hpp"

namespace ferry::conformance {

TEST_P(NativeStreams, WithoutThemALaunchDoesTheWorkItself) {
  if (stream.native_handle() != nullptr) GTEST_SKIP() << "skipped: this device has native streams";
  const Gate gate(stream);
  EXPECT_EQ(stream.native_handle(), nullptr);
  bool ran = false;
  const Event event = stream.launch({}, {}, [&](void* native) { ran = native == nullptr; });
  gate.open();
  event.synchronize();
  EXPECT_TRUE(ran);
  EXPECT_TRUE(throws(Unsupported, [&] { static_cast<void>(Stream::borrow(device, &ran)); }));
}

TEST_P(NativeStreams, ALaunchIsOrderedByWhatItDeclares) {
  FERRY_REQUIRE_CONTROL(native_fill, "has no kernel for tests");
  const Buffer buffer = allocate(8);
  Guard held = hold(other);
  fill(buffer, std::uint8_t{1}, other);
  const BufferView half(buffer, 0, 4);
  const Event launched = stream.launch(
      {}, {half}, [&](void* native) { controls.native_fill(native, half, std::byte{2}); });
  EXPECT_TRUE(stays_pending(launched));
  held.reset();
  EXPECT_EQ(read(buffer), (Bytes{2, 2, 2, 2, 1, 1, 1, 1}));
}

TEST_P(NativeStreams, AKernelProducesAnArray) {
  FERRY_REQUIRE_CONTROL(native_fill, "has no kernel for tests");
  const auto produce = [&](const BufferView& output, const std::vector<BufferView>& inputs,
                           void* native) {
    controls.native_fill(native, output, static_cast<std::byte>(inputs[0].size()));
  };
  const Array input = Array::zeros({5}, DType::U8, other);
  EXPECT_EQ(read(Array::defer({3}, DType::U8, {input}, produce, stream)), Bytes(3, 5));
}

TEST_P(NativeStreams, TheHandleIsGivenOnlyAfterEarlierWorkIsOnIt) {
  FERRY_REQUIRE_CONTROL(native_fill, "has no kernel for tests");
  const Buffer buffer = allocate(8);
  const Gate gate(stream);
  const Event earlier = fill(buffer, std::uint8_t{1}, stream);
  std::thread user([&] { controls.native_fill(stream.native_handle(), buffer, std::byte{2}); });
  EXPECT_TRUE(stays_pending(earlier));
  gate.open();
  user.join();
  stream.synchronize();  // Covers the user's own command.
  EXPECT_EQ(read(buffer), Bytes(8, 2));
}

TEST_P(NativeStreams, ABorrowedStreamInterleavesWithItsOwnersWork) {
  FERRY_REQUIRE_CONTROL(native_stream, "cannot borrow a stream");
  const std::shared_ptr<void> native = controls.native_stream();
  const Stream borrowed = Stream::borrow(device, native.get());
  EXPECT_EQ(borrowed.native_handle(), native.get());
  const Buffer first = allocate(8);
  const Buffer second = allocate(8);
  Bytes host(8);

  const Gate gate(other, {}, {second});
  std::thread owner([&] {
    controls.native_fill(native.get(), first, std::byte{1});
    copy(second, first, borrowed);  // Held up by the gate, so it must not return yet.
    controls.native_fill(native.get(), first, std::byte{2});
    copy(BufferView::wrap(host.data(), 8), first, borrowed);
    controls.native_fill(native.get(), first, std::byte{3});
  });
  EXPECT_TRUE(stays_pending(gate.event()));
  gate.open();
  owner.join();
  borrowed.synchronize();
  EXPECT_EQ(read(second), Bytes(8, 1));
  EXPECT_EQ(host, Bytes(8, 2));
  EXPECT_EQ(read(first), Bytes(8, 3));
}

TEST_P(NativeStreams, IndicesThatTheOwnerHasYetToWriteAreNotCheckedEarly) {
  FERRY_REQUIRE_CONTROL(native_stream, "cannot borrow a stream");
  FERRY_REQUIRE_CONTROL(stall, "cannot be stalled");
  const BufferView table = tensor(iota<int>(3));
  const BufferView picked = tensor(iota<int>(1));
  std::array<std::int64_t, 1> index{99};
  Guard stalled = controls.stall(stream.native_handle());
  const Event gathered = gather(picked, table, BufferView::wrap(std::span(index)), stream);
  index[0] = 2;  // This write stands for one that the stalled kernel would make.
  stalled.reset();
  gathered.synchronize();
  EXPECT_EQ(values_of<int>(picked), std::vector{2});
}

TEST_P(NativeStreams, ATaskOnABorrowedStreamWaitsForItsOwnersWork) {
  FERRY_REQUIRE_CONTROL(native_stream, "cannot borrow a stream");
  FERRY_REQUIRE_CONTROL(stall, "cannot be stalled");
  if (device.info().backend == EventBackend::Metal) {
    GTEST_SKIP() << "skipped: on Metal, every call on a borrowed stream waits for its owner's work";
  }
  const std::shared_ptr<void> native = controls.native_stream();
  const Stream borrowed = Stream::borrow(device, native.get());
  Guard stalled = controls.stall(native.get());
  const Event issued =
      copy(allocate(8), buffer_of(pattern(8)), borrowed);  // Returns while stalled.
  std::thread owner([&] { borrowed.submit([&] { EXPECT_TRUE(issued.is_complete()); }); });
  EXPECT_TRUE(stays_pending(issued));
  stalled.reset();
  owner.join();
}

}  // namespace ferry::conformance
