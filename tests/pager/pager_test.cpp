// What does not depend on the device. tests/conformance/paging_test.cpp has the rest.

#include <atomic>
#include <future>
#include <mutex>
#include <random>
#include <thread>

#include "checkpoint/system_calls.hpp"
#include "support/checkpoint_files.hpp"

namespace ferry::testing {
namespace {

using enum ErrorCode;

constexpr std::size_t group_size = 4000;

std::string key(std::size_t number) { return std::to_string(number); }

/// Holds up the reads that begin before `end` in any file, until it is opened.
class HeldReads {
 public:
  explicit HeldReads(std::size_t end = SIZE_MAX)
      : hook_([end, opened = opened_.get_future().share()](SystemCall& call) {
          if (call.name == "pread" && std::cmp_less(call.offset, end)) opened.wait();
          return 0;
        }) {}

  void open() { opened_.set_value(); }

 private:
  std::promise<void> opened_;
  SystemCallHook hook_;
};

class Pagers : public ::testing::Test {
 protected:
  [[nodiscard]] Pager layers(unsigned count, std::size_t room,
                             std::size_t each = group_size) const {
    const Checkpoint checkpoint =
        Checkpoint::open(folder.write("m", safetensors_file(numbered_tensors(count, each))));
    const Pager pager(cpu, {.device_budget = room * each});
    for (unsigned i = 0; i < count; ++i) pager.add(key(i), checkpoint, {key(i)});
    return pager;
  }

  [[nodiscard]] Pager blocks(unsigned count, std::size_t room, std::size_t host_room) const {
    const Pager pager(cpu, {room * group_size, host_room * group_size, folder.path()});
    for (unsigned i = 0; i < count; ++i) pager.add(key(i), {group_size}, DType::U8);
    return pager;
  }

  void write(const Pager& pager, unsigned block, std::uint8_t value) const {
    fill(pager.acquire(key(block), stream).view(), value, stream).synchronize();
  }
  [[nodiscard]] Bytes contents(const Pager& pager, unsigned number) const {
    return read(pager.acquire(key(number), Stream(cpu), LeaseMode::ReadOnly).view());
  }

  const TempFolder folder;
  const Device cpu = Device::cpu();
  const Stream stream{cpu};
};

TEST_F(Pagers, AWaitForRoomCanBeStoppedAndCountsAsAStall) {
  struct Stopped {
    static bool stop_requested() { return true; }
  };
  const Pager pager = layers(2, 1);
  const auto acquire = [&](const char* name) {
    std::ignore = pager.acquire(name, stream, LeaseMode::ReadOnly, Stopped());
  };
  const Gate gate(stream);
  acquire("0");  // There is room, so the pager does not wait and never checks the stop token.
  EXPECT_EQ(pager.stats().stall_time.count(), 0);
  EXPECT_TRUE(throws(Cancelled, [&] { acquire("1"); }));
  EXPECT_GT(pager.stats().stall_time.count(), 0);
  EXPECT_EQ(pager.stats().room_wait_time, pager.stats().stall_time);
  EXPECT_EQ(pager.stats().leased_bytes, 0);
  gate.open();
  EXPECT_EQ(contents(pager, 1), pattern(group_size, 1));
}

TEST_F(Pagers, OnlyAStreamWithNothingElseToDoIsStalledByAMiss) {
  const Pager pager = layers(3, 3);
  {
    const Gate gate(stream);
    pager.acquire("0", stream).release();
    pager.acquire("1", stream).release();
    pager.synchronize();
  }
  stream.synchronize();
  EXPECT_EQ(pager.stats().misses, 2);
  EXPECT_EQ(pager.stats().stream_stalls, 0);
  EXPECT_EQ(pager.stats().stall_time.count(), 0);

  HeldReads reads;
  pager.acquire("2", Stream(cpu)).release();
  EXPECT_EQ(pager.stats().stream_stalls, 1);
  reads.open();
  pager.synchronize();
  while (pager.stats().stream_stall_time.count() == 0) std::this_thread::yield();
  EXPECT_EQ(pager.stats().stream_stall_time, pager.stats().stall_time);
}

TEST_F(Pagers, ACycleMovesLittleMoreThanItMust) {
  for (const unsigned count : {12U, 16U, 40U, 100U}) {
    for (const bool host_runs_ahead : {false, true}) {
      const Pager pager = layers(count, count / 2);
      const auto sweep = [&](unsigned passes) {
        for (unsigned step = 0; step < passes * count; ++step) {
          const Lease lease = pager.acquire(key(step % count), stream);
          stream.submit({lease.view()}, {}, [] {});
          if (!host_runs_ahead) stream.synchronize();
        }
        stream.synchronize();
        pager.synchronize();
        return pager.stats();
      };
      const PagerStats before = sweep(3);
      const unsigned passes = 10;
      const PagerStats after = sweep(passes);
      // Belady's rule misses this often, and it cannot overlap a transfer with any work.
      const double fewest = count * (count / 2.0) / (count - 1);
      const auto moved = static_cast<double>(after.bytes_to_device - before.bytes_to_device);
      EXPECT_LT(moved / group_size / passes, 1.15 * fewest) << count << " " << host_runs_ahead;
      if (!host_runs_ahead) {
        EXPECT_EQ(after.misses, before.misses) << count;
      }
    }
  }
}

TEST_F(Pagers, WithNoOrderTheLeastRecentlyUsedGoes) {
  const Pager pager = layers(4, 3);
  for (const unsigned number : {0U, 1U, 2U, 3U}) std::ignore = contents(pager, number);
  pager.acquire("2", stream).release();
  EXPECT_EQ(pager.stats().hits, 1);
  EXPECT_EQ(pager.stats().misses, 4);
}

TEST_F(Pagers, APrefetchMakesAHitAndWaitsForRoomByItself) {
  const Pager pager = layers(3, 1);
  const Gate gate(stream);
  pager.acquire("0", stream).release();
  pager.prefetch("1");
  pager.synchronize();
  EXPECT_EQ(pager.stats().prefetches, 0);
  gate.open();
  stream.synchronize();
  pager.synchronize();
  EXPECT_EQ(pager.stats().prefetches, 1);
  EXPECT_EQ(contents(pager, 1), pattern(group_size, 1));
  EXPECT_EQ(pager.stats().hits, 1);
}

TEST_F(Pagers, APrefetchThatFailedIsTriedAgainByTheNext) {
  const Pager pager = layers(2, 2);
  {
    const SystemCallHook hook([](SystemCall& call) { return call.name == "pread" ? EIO : 0; });
    pager.prefetch("1");
    pager.synchronize();
  }
  EXPECT_FALSE(pager.try_acquire("1", stream));
  pager.prefetch("1");
  pager.synchronize();
  ASSERT_TRUE(pager.try_acquire("1", stream));
  EXPECT_EQ(contents(pager, 1), pattern(group_size, 1));
}

TEST_F(Pagers, ANeededReadPassesEveryPrefetch) {
  const Pager pager = layers(12, 12);
  HeldReads reads(9 * group_size);
  pager.prefetch("0");
  pager.prefetch("10");
  for (unsigned number = 1; number < 8; ++number) pager.prefetch(key(number));
  pager.prefetch("11");
  // The read of "10" has started, and the read of "11" is still queued behind reads that are held.
  for (const unsigned number : {10U, 11U}) {
    EXPECT_EQ(contents(pager, number), pattern(group_size, number));
  }
  // An acquire does not wait for a read that another stream needs, either.
  const Lease slow = pager.acquire("7", stream);
  pager.add("zeros", {group_size}, DType::U8);
  EXPECT_EQ(read(pager.acquire("zeros", Stream(cpu)).view()), Bytes(group_size, 0));
  reads.open();
  pager.synchronize();
  EXPECT_EQ(pager.stats().bytes_from_disk, 10 * group_size);
}

TEST_F(Pagers, ACancelledPrefetchIsNotReadOrElseIsEvictedFirst) {
  const Pager pager = layers(12, 8);
  std::ignore = contents(pager, 11);
  pager.synchronize();
  {
    HeldReads reads;
    for (unsigned number = 0; number < 7; ++number) pager.prefetch(key(number));
    EXPECT_FALSE(pager.cancel_prefetch("0"));
    EXPECT_TRUE(pager.cancel_prefetch("6"));
    EXPECT_FALSE(pager.cancel_prefetch("6"));
    EXPECT_FALSE(pager.cancel_prefetch("7"));
    reads.open();
    pager.synchronize();
  }
  EXPECT_EQ(pager.stats().bytes_from_disk, 7 * group_size);
  for (const unsigned number : {8U, 9U}) std::ignore = contents(pager, number);
  EXPECT_FALSE(pager.try_acquire("0", stream));
  EXPECT_TRUE(pager.try_acquire("1", stream));
  EXPECT_TRUE(pager.try_acquire("11", stream));
}

TEST_F(Pagers, TryingToAcquireNeitherFetchesNorTakesWhatIsOnItsWay) {
  const Pager pager = layers(2, 2);
  EXPECT_FALSE(pager.try_acquire("0", stream));
  EXPECT_EQ(pager.stats().device_bytes + pager.stats().misses, 0);
  HeldReads reads;
  pager.prefetch("0");
  EXPECT_FALSE(pager.try_acquire("0", stream));
  reads.open();
  pager.synchronize();
  const std::optional<Lease> lease = pager.try_acquire("0", stream);
  EXPECT_TRUE(lease && lease->ready().is_complete() &&
              read(lease->view()) == pattern(group_size, 0));
  EXPECT_EQ(pager.stats().hits, 1);
}

TEST_F(Pagers, ASetIsLeasedWholeOrNotAtAll) {
  const Pager pager = layers(4, 3);
  const auto acquire = [&](List<std::string> keys) { return pager.acquire_all(keys, stream); };
  EXPECT_TRUE(acquire({}).empty());
  EXPECT_TRUE(throws(InvalidArgument, [&] { acquire({"0", "x"}); }, {"acquire_all", "\"x\""}));
  EXPECT_TRUE(throws(OutOfMemory, [&] { acquire({"0", "1", "2", "3"}); }, {"16000", "12000"}));
  const Lease held = pager.acquire("3", stream);
  EXPECT_TRUE(throws(OutOfMemory, [&] { acquire({"0", "1", "2"}); }, {"\"0\" with 2 more"}));
  EXPECT_EQ(pager.stats().leased_bytes, group_size);
  EXPECT_EQ(pager.stats().bytes_from_disk, group_size);
  EXPECT_EQ(acquire({"0", "3", "1", "0"}).size(), 4);
  pager.synchronize();
}

TEST_F(Pagers, ASetsMissingGroupsAreOneReadThatIsTriedAgainIfItFails) {
  const Pager pager = layers(4, 4);
  std::ignore = contents(pager, 3);
  pager.synchronize();
  {
    const SystemCallHook hook(
        [](SystemCall& call) { return std::cmp_less(call.offset, group_size) ? EIO : 0; });
    const std::vector<Lease> leases = pager.acquire_all({"2", "0", "3"}, Stream(cpu));
    EXPECT_TRUE(fails(leases[0].ready(), Io, {"\"0\""}));
    EXPECT_TRUE(fails(leases[1].ready(), Io));
    EXPECT_TRUE(leases[2].ready().is_complete());
    pager.synchronize();
  }
  const std::vector<Lease> leases = pager.acquire_all({"2", "0"}, stream);
  EXPECT_EQ(read(leases[0].view()), pattern(group_size, 2));
  EXPECT_EQ(read(leases[1].view()), pattern(group_size, 0));
  pager.synchronize();
}

TEST_F(Pagers, FreeRoomIsFoundAmongManyGroupsThatAStuckStreamHolds) {
  constexpr unsigned room = 3000;
  const Pager pager(cpu, {.device_budget = room, .policy = PagerPolicy::Recency});
  for (unsigned i = 0; i <= room; ++i) pager.add(key(i), {1}, DType::U8);
  const Gate gate(stream);
  for (unsigned i = 0; i < room; ++i) {
    pager.acquire(key(i), i == room - 100 ? Stream(cpu) : stream, LeaseMode::ReadOnly).release();
  }
  EXPECT_EQ(contents(pager, room), Bytes{0});
}

TEST_F(Pagers, WhatCannotFitIsRefusedWithTheSizes) {
  const Pager pager = layers(3, 2);
  EXPECT_TRUE(throws(OutOfMemory, [&] { pager.add("big", {8001}, DType::U8); }, {"8001", "8000"}));
  const Lease first = pager.acquire("0", stream);
  Lease second = pager.acquire("1", stream);
  EXPECT_TRUE(throws(OutOfMemory, [&] { std::ignore = pager.acquire("2", stream); },
                     {"\"2\"", "4000", "8000"}));
  EXPECT_EQ(read(pager.acquire("0", stream).view()), pattern(group_size, 0));
  second.release();
  EXPECT_EQ(contents(pager, 2), pattern(group_size, 2));
  EXPECT_EQ(read(first.view()), pattern(group_size, 0));
}

TEST_F(Pagers, MistakesAreNamed) {
  const Pager pager = layers(1, 1);
  EXPECT_TRUE(throws(InvalidArgument, [&] { pager.add("0", {1}, DType::U8); }, {"\"0\""}));
  EXPECT_TRUE(throws(InvalidArgument, [&] { pager.prefetch("x"); }, {"\"x\""}));
  EXPECT_TRUE(throws(InvalidArgument, [&] { pager.cancel_prefetch("x"); }, {"\"x\""}));
  EXPECT_TRUE(throws(InvalidArgument, [&] { std::ignore = pager.try_acquire("x", stream); }));
  EXPECT_TRUE(
      throws(InvalidArgument, [] { std::ignore = parse_pager_policy("lru"); }, {"recency"}));
  for (const PagerOptions& wrong : {PagerOptions{.policy = PagerPolicy{9}},
                                    PagerOptions{.lease_timeout = std::chrono::seconds(-1)}}) {
    EXPECT_TRUE(throws(InvalidArgument, [&] { std::ignore = Pager(cpu, wrong); }));
  }
  EXPECT_TRUE(throws(InvalidArgument, [&] { pager.remove("x"); }, {"\"x\""}));
  EXPECT_TRUE(throws(InvalidArgument, [&] { std::ignore = pager.acquire("0", stream).at("y"); }));
  EXPECT_TRUE(throws(Io, [&] { std::ignore = Pager(cpu, {1, 1, folder.path() / "no"}); }, {"/no"}));
  EXPECT_EQ(Pager(cpu).stats().device_budget, memory_stats(cpu).limit_bytes / 2);
}

TEST_F(Pagers, AStuckStreamDoesNotHoldUpWhatOtherRoomCanServe) {
  const Pager pager = layers(4, 3);
  for (unsigned step = 0; step < 8; ++step) std::ignore = contents(pager, step % 4);
  const Gate gate(stream);
  pager.acquire("0", stream).release();
  for (unsigned step = 1; step < 8; ++step) {
    EXPECT_EQ(contents(pager, step % 4), pattern(group_size, step % 4));
  }
}

TEST_F(Pagers, ATaskCannotWaitForRoomThatIsBehindIt) {
  const Pager pager = layers(2, 1);
  const Gate gate(stream);
  const Event task = stream.submit([&] { std::ignore = pager.acquire("1", Stream(cpu)); });
  pager.acquire("0", stream).release();
  gate.open();
  EXPECT_TRUE(fails(task, TaskFailed, {"ordered after the calling task"}));
}

TEST_F(Pagers, WorkSubmittedUnderALeaseStillRunsAfterItIsDropped) {
  const Pager pager = layers(1, 1);
  const Stream other(cpu);
  const Gate gate(stream);
  const Gate other_gate(other);
  Lease lease = pager.acquire("0", stream);
  const BufferView view = lease.view();
  const auto use = [view] { EXPECT_EQ(view.as_bytes().size(), group_size); };
  const Event undeclared = stream.submit(use);
  const Event declared = other.submit({view}, {}, use);
  lease.release();
  const Event late = stream.submit(use);
  EXPECT_TRUE(throws(InvalidState, use, {"lease"}));
  gate.open();
  undeclared.synchronize();
  EXPECT_TRUE(fails(late, TaskFailed, {"lease"}));
  other_gate.open();
  declared.synchronize();
}

TEST_F(Pagers, ALeaseOutlivesItsPagerAndItsGroup) {
  std::optional pager(layers(1, 1));
  const Lease lease = pager->acquire("0", stream);
  pager->remove("0");
  pager->add("0", {1}, DType::U8);
  EXPECT_TRUE(throws(OutOfMemory, [&] { std::ignore = pager->acquire("0", stream); }));
  pager.reset();
  EXPECT_EQ(read(lease.view()), pattern(group_size, 0));
}

TEST_F(Pagers, AFailedReadFailsItsLeaseAndIsTriedAgain) {
  const Pager weights = layers(2, 1);
  const Pager cache = blocks(2, 1, 0);
  write(cache, 0, 5);
  write(cache, 1, 6);
  {
    const SystemCallHook hook([](SystemCall& call) { return call.name == "pread" ? EIO : 0; });
    weights.prefetch("1");
    weights.synchronize();
    for (const Pager* pager : {&weights, &cache}) {
      const Stream failing(cpu);
      const Lease lease = pager->acquire("0", failing);
      EXPECT_TRUE(fails(lease.ready(), Io, {"Input/output error"}));
      EXPECT_TRUE(fails(failing.record(), Io));
    }
    weights.synchronize();
    cache.synchronize();
  }
  EXPECT_EQ(contents(weights, 0), pattern(group_size, 0));
  EXPECT_EQ(contents(weights, 1), pattern(group_size, 1));
  EXPECT_EQ(contents(cache, 1), Bytes(group_size, 6));
  EXPECT_EQ(contents(cache, 0), Bytes(group_size, 5));
  weights.synchronize();
  cache.synchronize();
}

TEST_F(Pagers, AFullDiskIsAnErrorThatLosesNoBlock) {
  for (const unsigned host_room : {0U, 1U}) {
    const unsigned fit = 2 + host_room;
    const Pager pager = blocks(fit + 1, 2, host_room);
    for (unsigned block = 0; block < fit; ++block)
      write(pager, block, static_cast<std::uint8_t>(block + 1));
    pager.synchronize();
    {
      const SystemCallHook hook(
          [](SystemCall& call) { return call.name == "pwrite" ? ENOSPC : 0; });
      for (int attempt = 0; attempt < 3; ++attempt) {
        EXPECT_TRUE(throws(Io, [&] { write(pager, fit, 99); }, {"No space left"}));
      }
      pager.synchronize();
    }
    for (unsigned block = 0; block < fit; ++block) {
      EXPECT_EQ(contents(pager, block), Bytes(group_size, static_cast<std::uint8_t>(block + 1)));
    }
    EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
    pager.synchronize();
  }
}

TEST_F(Pagers, ASlowSpillOfOlderBytesDoesNotReplaceNewerOnes) {
  const Checkpoint checkpoint =
      Checkpoint::open(folder.write("m", safetensors_file(numbered_tensors(1, 8))));
  const Pager pager(cpu, {2 * group_size + 8, 2 * group_size, folder.path()});
  pager.add("slow", checkpoint, {"0"});
  for (unsigned block = 0; block < 10; ++block) pager.add(key(block), {group_size}, DType::U8);
  const auto settle = [&](std::initializer_list<unsigned> numbers) {
    for (const unsigned block : numbers) {
      write(pager, block, 1);
      pager.synchronize();
    }
  };
  settle({0, 1, 2, 3});
  pager.remove("3");
  {
    std::promise<void> reads;
    std::promise<void> writes;
    const SystemCallHook hook([may_read = reads.get_future().share(),
                               may_write = writes.get_future().share()](SystemCall& call) {
      (call.name == "pread" ? may_read : may_write).wait();
      return 0;
    });
    {
      // While block 0 is still arriving, its copy on the host is sent to the disk.
      const Lease slow = pager.acquire("slow", stream);
      const Lease lease = pager.acquire("0", stream);
      pager.prefetch("4");
      reads.set_value();
      fill(lease.view(), 2, stream).synchronize();
    }
    stream.synchronize();
    pager.remove("1");
    pager.remove("2");
    // The new bytes of block 0 go to the host before that write to the disk has ended.
    const Lease fourth = pager.acquire("4", stream);
    const Lease fifth = pager.acquire("5", stream);
    writes.set_value();
    pager.synchronize();
  }
  settle({6, 7, 8, 9});
  EXPECT_EQ(contents(pager, 0), Bytes(group_size, 2));
  pager.synchronize();
}

TEST_F(Pagers, ABlocksRoomIsNotReusedWhileItIsBeingStored) {
  for (const bool removed : {false, true}) {
    const Pager pager = blocks(2, 1, 0);
    write(pager, 0, 5);
    {
      std::promise<void> reached;
      std::promise<void> resumed;
      std::once_flag first;
      const SystemCallHook hook([&, may_write = resumed.get_future().share()](SystemCall& call) {
        if (call.name != "pwrite") return 0;
        std::call_once(first, [&] { reached.set_value(); });
        may_write.wait();
        return 0;
      });
      auto next = std::async(std::launch::async, [&] { write(pager, 1, 6); });
      reached.get_future().wait();
      if (removed) pager.remove("0");
      EXPECT_EQ(next.wait_for(std::chrono::milliseconds(5)), std::future_status::timeout);
      resumed.set_value();
      next.get();
      pager.synchronize();
    }
    if (!removed) {
      EXPECT_EQ(contents(pager, 0), Bytes(group_size, 5));
    }
    EXPECT_EQ(contents(pager, 1), Bytes(group_size, 6));
    pager.synchronize();
    EXPECT_EQ(pager.stats().peak_device_bytes, group_size);
  }
}

TEST_F(Pagers, BytesThatWereNotWrittenStayFailedThroughEviction) {
  const Pager pager = blocks(2, 1, 0);
  write(pager, 0, 5);
  {
    const Stream failing(cpu);
    const Lease lease = pager.acquire("0", failing);
    fail_on(failing, {BufferView(lease.view(), 10, 20)});
  }
  write(pager, 1, 6);
  const Lease lease = pager.acquire("0", stream);
  EXPECT_EQ(read({lease.view(), 0, 10}), Bytes(10, 5));
  EXPECT_TRUE(throws(TaskFailed, [&] { read({lease.view(), 29, 1}); }, {"boom"}));
}

TEST_F(Pagers, ABlockThatWasOnlyReadIsNotWrittenBack) {
  const Pager pager = blocks(2, 1, 0);
  write(pager, 0, 5);
  for (unsigned step = 1; step < 7; ++step) std::ignore = contents(pager, step % 2);
  pager.synchronize();
  EXPECT_EQ(pager.stats().bytes_to_disk, group_size);
}

TEST_F(Pagers, ThreadsInAnyOrderNeverSeeWrongBytesOrPassABudget) {
  constexpr unsigned each = 6;
  const Pager pager = blocks(4 * each, 5, 3);
  in_threads(4, [&](int thread) {
    std::mt19937 random(static_cast<unsigned>(thread));
    const Stream own(cpu);
    std::array<std::uint8_t, each> values{};
    for (unsigned step = 0; step < 400; ++step) {
      const unsigned mine = thread % 2 == 0 ? step % each : static_cast<unsigned>(random() % each);
      const std::string name = key(static_cast<unsigned>(thread) * each + mine);
      const auto choice = random() % 16;
      if (choice == 0) {
        pager.remove(name);
        pager.add(name, {group_size}, DType::U8);
        values.at(mine) = 0;
      }
      if (choice == 1) pager.prefetch(key(static_cast<std::size_t>(thread) * each));
      const bool writes = choice >= 8;
      const Lease lease =
          pager.acquire(name, own, writes ? LeaseMode::ReadWrite : LeaseMode::ReadOnly);
      own.submit([view = lease.view(), value = std::byte{values.at(mine)}] {
        ASSERT_EQ(std::ranges::count(view.as_bytes().first(group_size / 2), value), group_size / 2);
      });
      if (writes) {
        own.synchronize();
        fill(lease.view(), ++values.at(mine), own);
      }
    }
    own.synchronize();
  });
  pager.synchronize();
  EXPECT_LE(pager.stats().peak_device_bytes, 5 * group_size);
  EXPECT_LE(pager.stats().peak_host_bytes, 3 * group_size);
}

TEST_F(Pagers, MemoryIsFlatOverManyPassesOfUnequalLayers) {
  if (is_sanitized() || !process_status("VmRSS"))
    GTEST_SKIP() << "skipped: memory cannot be measured";
  const Pager pager(cpu, {.device_budget = 8 * MiB});
  for (unsigned i = 0; i < 20; ++i) pager.add(key(i), {300 * KiB + 177 * KiB * i}, DType::U8);
  trim(cpu);
  const std::size_t before = *process_status("VmRSS");
  for (unsigned step = 0; step < 100 * 20; ++step) {
    pager.acquire(key(step % 20), stream, LeaseMode::ReadOnly).ready().synchronize();
  }
  const MemoryStats pool = memory_stats(cpu);
  EXPECT_LT(pool.active_bytes + pool.cached_bytes, 10 * MiB);
  EXPECT_LT(*process_status("VmRSS"), before + 16 * MiB);
  pager.synchronize();
}

}  // namespace
}  // namespace ferry::testing
