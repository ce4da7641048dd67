#include <atomic>
#include <cerrno>
#include <future>
#include <thread>

#include "checkpoint/system_calls.hpp"
#include "support/checkpoint_files.hpp"
#include "test_device/test_device.hpp"

namespace ferry::testing {
namespace {

/// Holds up every call of one kind to the system, until it is opened.
class SystemCallGate {
 public:
  explicit SystemCallGate(std::string_view name)
      : hook_([name, opened = opened_.get_future().share()](const SystemCall& call) {
          if (call.name == name) opened.wait();
          return 0;
        }) {}

  void open() { opened_.set_value(); }

 private:
  std::promise<void> opened_;
  SystemCallHook hook_;
};

struct StopSwitch {
  [[nodiscard]] bool stop_requested() const { return *requested; }
  std::shared_ptr<std::atomic<bool>> requested = std::make_shared<std::atomic<bool>>();
};

class AsyncSaves : public ::testing::Test {
 protected:
  [[nodiscard]] Bytes saved() const {
    return read(Checkpoint::open(file).load(Stream(cpu)).at("x"));
  }

  const TempFolder folder;
  const std::filesystem::path file = folder.path() / "model.safetensors";
  const Device cpu = Device::cpu();
  const Stream stream{cpu};
};

TEST_F(AsyncSaves, ChangesAfterTheCaptureNeverReachTheFile) {
  for (const Device& device : {cpu, make_test_device(Abilities::Full).device}) {
    const Stream on(device);
    const BufferView tensor = tensor_of(device, pattern(6 * MiB), Shape{2048, 3072});
    const Bytes expected = read(tensor.permuted({1, 0}));
    SystemCallGate disk("pwrite");
    const PendingSave pending = save_async(file, {{"x", tensor.permuted({1, 0})}}, on);
    fill(tensor, 0, Stream(device)).synchronize();
    pending.captured.synchronize();
    EXPECT_TRUE(stays_pending(pending.completion));
    disk.open();
    pending.completion.synchronize();
    EXPECT_TRUE(same_bytes(saved(), expected));
  }
}

TEST_F(AsyncSaves, TheCopyOfAGpusTensorIsPooledTransferMemory) {
  const Stream on(make_test_device(Abilities::Full).device);
  const BufferView tensor = tensor_of(on.device(), pattern(3 * MiB));
  const MemoryLocation pinned =
      HostTransferBuffer({1}, DType::U8, HostTransferPolicy::Transfer, on.device())
          .view()
          .buffer()
          .location();
  std::size_t allocations = 0;
  for (int round = 0; round < 2; ++round) {
    SystemCallGate disk("pwrite");
    const PendingSave pending = save_async(file, {{"x", tensor}}, on);
    const MemoryStats stats = memory_stats(on.device(), pinned);
    EXPECT_GE(stats.active_bytes, 3 * MiB);
    EXPECT_EQ(std::exchange(allocations, stats.device_allocations) == stats.device_allocations,
              round == 1);
    disk.open();
    pending.completion.synchronize();
  }
}

TEST_F(AsyncSaves, TheCaptureLiesBetweenTheStreamsEarlierAndLaterWork) {
  Bytes memory(100, 1);
  const BufferView tensor = BufferView::wrap(std::span(memory));
  const Gate gate(stream);
  stream.submit([&] { std::ranges::fill(memory, 2); });
  const PendingSave pending = save_async(file, {{"x", tensor}}, stream);
  const Event later = stream.submit([&] { std::ranges::fill(memory, 3); });
  EXPECT_TRUE(stays_pending(pending.captured));
  gate.open();
  later.synchronize();
  pending.completion.synchronize();
  EXPECT_EQ(saved(), Bytes(100, 2));
}

TEST_F(AsyncSaves, WithNoRoomForACopyTheTensorsAreFreeBeforeTheFlush) {
  const BufferView tensor = tensor_of(cpu, pattern(8 * MiB));
  const std::size_t limit = memory_stats(cpu).limit_bytes;
  set_memory_limit(cpu, memory_stats(cpu).active_bytes + 4 * MiB);
  std::promise<void> may_write;
  std::promise<void> may_flush;
  const SystemCallHook hook([write = may_write.get_future().share(),
                             flush = may_flush.get_future().share()](const SystemCall& call) {
    if (call.name == "pwrite") write.wait();
    if (call.name == "fsync") flush.wait();
    return 0;
  });
  const PendingSave pending = save_async(file, {{"x", tensor}}, stream);
  set_memory_limit(cpu, limit);
  const Event overwritten = fill(tensor, 0, Stream(cpu));
  EXPECT_TRUE(stays_pending(pending.captured));
  may_write.set_value();
  overwritten.synchronize();
  pending.captured.synchronize();
  EXPECT_TRUE(stays_pending(pending.completion));
  may_flush.set_value();
  pending.completion.synchronize();
  EXPECT_TRUE(same_bytes(saved(), pattern(8 * MiB)));
}

TEST_F(AsyncSaves, ThoseToOnePathEndInTheOrderOfTheirCallsHoweverItIsSpelled) {
  const Gate gate(stream);
  const auto version = [&](std::uint8_t number) {
    return NamedViews{{"x", tensor_of(cpu, Bytes{number})}};
  };
  const PendingSave first = save_async(file, version(1), stream);
  const StopSwitch stop;
  const PendingSave second = save_async(folder.path(), version(2), Stream(cpu), {.stop = stop});
  *stop.requested = true;
  EXPECT_TRUE(fails(second.completion, ErrorCode::Cancelled));
  const PendingSave third =
      save_async(folder.path() / "." / file.filename(), version(3), Stream(cpu));
  auto blocking = std::async(std::launch::async, [&] { save(file, version(4), Stream(cpu)); });
  save_async(folder.path() / "other.safetensors", {}, Stream(cpu)).completion.synchronize();
  EXPECT_TRUE(stays_pending(third.completion));
  EXPECT_EQ(pending_saves().size(), 2);
  gate.open();
  blocking.get();
  EXPECT_TRUE(first.completion.is_complete() && third.completion.is_complete());
  EXPECT_EQ(saved(), Bytes{4});
}

TEST_F(AsyncSaves, ATaskCannotSaveAfterOneThatWaitsForTheTask) {
  const Gate gate(stream);
  const Event task = stream.submit([&] {
    EXPECT_TRUE(throws(ErrorCode::InvalidState, [&] { save(file, {}, Stream(cpu)); }, {"never"}));
  });
  const PendingSave pending = save_async(file, {{"x", tensor_of(cpu, Bytes{1})}}, stream);
  gate.open();
  task.synchronize();
  pending.completion.synchronize();
  EXPECT_EQ(saved(), Bytes{1});
}

TEST_F(AsyncSaves, AFolderThatAnEarlierOneWillMakeCountsAsThere) {
  const Gate gate(stream);
  const std::filesystem::path place = folder.path() / "step";
  save_async(place, {}, stream, {.max_shard_size = 1});
  const PendingSave second = save_async(place, {{"x", tensor_of(cpu, Bytes{1})}}, Stream(cpu));
  gate.open();
  second.completion.synchronize();
  EXPECT_TRUE(Checkpoint::open(place).contains("x"));
}

TEST_F(AsyncSaves, AFailureReachesTheCompletionAndNotTheStream) {
  const BufferView tensor = tensor_of(cpu, Bytes(8));
  EXPECT_TRUE(throws(ErrorCode::InvalidArgument,
                     [&] { save_async(file, {{"x", tensor}, {"x", tensor}}, stream); }));
  const PendingSave nowhere = save_async(file / "x.safetensors", {{"x", tensor}}, stream);
  nowhere.captured.synchronize();
  EXPECT_TRUE(fails(nowhere.completion, ErrorCode::Io, {"save", "x.safetensors"}));
  EXPECT_EQ(nowhere.completion.status().error->error_number(), ENOENT);

  fail_on(Stream(cpu), {tensor});
  const PendingSave spoiled = save_async(file, {{"x", tensor}}, stream);
  EXPECT_TRUE(fails(spoiled.captured, ErrorCode::TaskFailed, {"boom"}));
  EXPECT_TRUE(fails(spoiled.completion, ErrorCode::TaskFailed, {"boom"}));
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
  stream.synchronize();
}

TEST_F(AsyncSaves, ANormalExitWaitsForThem) {
  GTEST_FLAG_SET(death_test_style, "fast");
  const auto save_and_exit = [&] {
    const Stream own(cpu);
    own.submit([] { std::this_thread::sleep_for(std::chrono::milliseconds(20)); });
    save_async(file, {{"x", tensor_of(cpu, Bytes{5})}}, own);
    save_async(file / "never.safetensors", {}, own);
    std::exit(0);
  };
  EXPECT_EXIT(save_and_exit(), ::testing::ExitedWithCode(0), "ferry: save: .*never");
  EXPECT_EQ(saved(), Bytes{5});
}

}  // namespace
}  // namespace ferry::testing
