// What the library takes from the driver, counted as the driver counts it.

#include <random>
#include <thread>

#include "backends/cuda/simulated_machine.hpp"

namespace ferry::testing {
namespace {

class Footprint : public SimulatedMachine {
 protected:
  /// The driver's bytes for buffers of those sizes, as a multiple of their sum.
  [[nodiscard]] double cost_of(const std::vector<std::size_t>& sizes) const {
    std::vector<Buffer> buffers;
    std::size_t total = 0;
    for (const std::size_t size : sizes) {
      buffers.push_back(allocate(gpu(), size));
      total += size;
    }
    const MemoryStats stats = memory_stats(gpu());
    EXPECT_EQ(stats.active_bytes + stats.cached_bytes, sim::counters().device_bytes);
    return static_cast<double>(sim::counters().device_bytes) / static_cast<double>(total);
  }
};

TEST_F(Footprint, ManyEqualTensorsTakeWhatTheyHold) {
  for (const std::size_t size : {11 * MiB / 10, 3 * MiB / 2, 300 * KiB, 21 * MiB / 10, 17 * MiB}) {
    EXPECT_LE(cost_of(std::vector(500, size)), 1.05) << size;
    EXPECT_TRUE(nothing_leaks());
  }
}

TEST_F(Footprint, TensorsOfMixedSizesTakeWhatTheyHold) {
  std::mt19937 random(1);
  for (const std::size_t largest : {3 * MiB, 20 * MiB}) {
    std::vector<std::size_t> sizes(1000);
    std::ranges::generate(sizes, [&] { return 1 + random() % largest; });
    EXPECT_LE(cost_of(sizes), 1.05) << largest;
    EXPECT_TRUE(nothing_leaks());
  }
}

TEST_F(Footprint, ATensorThatStaysKeepsFewOthersMemory) {
  const Buffer model = allocate(gpu(), 2048 * MiB);
  const Buffer survivor = allocate(gpu(), 3 * MiB / 2);
  EXPECT_LE(sim::counters().device_bytes - model.size(), 16 * survivor.size());
}

TEST_F(Footprint, ALimitCountsWhatTheDriverTakes) {
  set_memory_limit(gpu(), 5 * MiB);
  const Buffer first = allocate(gpu(), 3 * MiB);
  EXPECT_TRUE(throws(OutOfMemory, [this] { allocate(gpu(), MiB + 1); }));
  EXPECT_EQ(allocate(gpu(), MiB).size(), MiB);
  EXPECT_EQ(sim::counters().device_bytes, 4 * MiB);
}

TEST_F(Footprint, ASlabShrinksToWhatTheDeviceHasLeft) {
  boot({}, {.device_memory = 64 * MiB});
  const Stream opened(gpu());
  const auto others = application::new_device_memory(gpu(), 62 * MiB);
  EXPECT_EQ(allocate(gpu(), 11 * MiB / 10).size(), 11 * MiB / 10);
}

TEST_F(Footprint, DefaultsFollowTheMemoryThatIsFree) {
  boot({}, {.device_memory = 1000 * MiB});
  EXPECT_EQ(memory_stats(gpu()).limit_bytes, 1000 * MiB);
  const Buffer own = allocate(gpu(), 100 * MiB);
  auto others = application::new_device_memory(gpu(), 800 * MiB);
  EXPECT_EQ(memory_stats(gpu()).limit_bytes, 200 * MiB);
  EXPECT_EQ(Pager(gpu()).stats().device_budget, 50 * MiB);

  struct Silent final : DeviceAllocator {
    BufferHandle allocate(std::size_t /*size*/) override { return {}; }
    void deallocate(const BufferHandle& /*handle*/) noexcept override {}
  };
  set_allocator(gpu(), std::make_shared<Silent>());
  EXPECT_EQ(Pager(gpu()).stats().device_budget, 50 * MiB);
  set_allocator(gpu(), nullptr);

  others.reset();
  EXPECT_EQ(Pager(gpu()).stats().device_budget, 450 * MiB);
  set_memory_limit(gpu(), 300 * MiB);
  EXPECT_EQ(memory_stats(gpu()).limit_bytes, 300 * MiB);
  EXPECT_EQ(Pager(gpu()).stats().device_budget, 150 * MiB);
}

/// A model of groups that all differ in size.
class PagerFootprint : public SimulatedMachine {
 protected:
  static constexpr int groups = 12;
  static constexpr std::size_t budget = 16 * MiB;

  static std::size_t size_of(int group) {
    return static_cast<std::size_t>(700 + group * 1931 % 4000) * KiB + 8;
  }
  static std::string key_of(int group) { return std::to_string(group); }

  /// Checks that the passes after the first few call no allocator of the driver's.
  static void expect_steady(const Pager& pager, const std::function<void(int)>& pass) {
    constexpr int warming = 3;
    for (int i = 0; i < warming + 8; ++i) {
      pass(i);
      pager.synchronize();
      if (i + 1 == warming) sim::reset();
    }
    const sim::Counters counters = sim::counters();
    EXPECT_GT(counters.bytes_copied, 8 * budget);
    EXPECT_EQ(counters.allocations, 0);
    EXPECT_EQ(counters.pinning_calls, 0);
    EXPECT_EQ(counters.device_synchronizations, 0);
    EXPECT_LE(counters.device_bytes, budget + 2 * MiB);
    EXPECT_LE(pager.stats().peak_device_bytes, budget);
  }

  [[nodiscard]] Pager pager_of_weights(std::size_t device_budget) const {
    const Pager pager(gpu(), {.device_budget = device_budget});
    for (int group = 0; group < groups; ++group) {
      pager.add(key_of(group),
                pinned(Bytes(size_of(group), static_cast<std::uint8_t>(group))).freeze());
    }
    return pager;
  }

  /// Reads the end of each group, without waiting for the device in between.
  void read_all(const Pager& pager) const {
    const Stream stream(gpu());
    const HostTransferBuffer ends = pinned(Bytes(groups));
    Bytes expected;
    for (int group = 0; group < groups; ++group) {
      const Lease lease = pager.acquire(key_of(group), stream);
      copy({ends.view().buffer(), expected.size(), 1},
           {lease.view().buffer(), size_of(group) - 1, 1}, stream);
      expected.push_back(static_cast<std::uint8_t>(group));
    }
    stream.synchronize();
    EXPECT_TRUE(std::ranges::equal(ends.as_span<std::uint8_t>(), expected));
  }
};

TEST_F(PagerFootprint, AWarmPagerOfWeightsAllocatesNothing) {
  const Pager pager = pager_of_weights(budget);
  expect_steady(pager, [&](int /*pass*/) { read_all(pager); });
}

TEST_F(PagerFootprint, AWarmPagerOfBlocksNeitherAllocatesNorPins) {
  const Pager pager(gpu(), {.device_budget = budget, .host_budget = 64 * MiB});
  const Stream stream(gpu());
  for (int group = 0; group < groups; ++group) {
    pager.add(key_of(group), {static_cast<std::int64_t>(size_of(group))}, DType::U8);
  }
  expect_steady(pager, [&](int pass) {
    for (int group = 0; group < groups; ++group) {
      const Lease lease = pager.acquire(key_of(group), stream);
      const BufferView end(lease.view().buffer(), size_of(group) - 1, 1);
      EXPECT_EQ(read(end), Bytes{static_cast<std::uint8_t>(pass * group)});
      fill(end, static_cast<std::uint8_t>((pass + 1) * group), stream);
    }
  });
}

TEST_F(PagerFootprint, ALimitAsLowAsTheBudgetIsEnough) {
  set_memory_limit(gpu(), budget);
  const Pager pager = pager_of_weights(budget);
  expect_steady(pager, [&](int /*pass*/) { read_all(pager); });
}

TEST_F(PagerFootprint, ItSetsAsideNoMoreThanItsGroupsNeedAndGivesThatBack) {
  std::size_t total = 0;
  for (int group = 0; group < groups; ++group) total += size_of(group);
  {
    const Pager pager = pager_of_weights(1024 * MiB);
    read_all(pager);
    EXPECT_LE(sim::counters().device_bytes, total + 2 * MiB);
    EXPECT_EQ(pager.stats().evictions, 0);

    for (int group = 0; group < groups; ++group) pager.remove(key_of(group));
    trim(gpu());
    EXPECT_EQ(sim::counters().device_bytes, 0);
  }
  EXPECT_TRUE(nothing_leaks());
}

TEST_F(PagerFootprint, ItSetsAsideItsBudgetWhateverItsFirstGroupAndThePoolHold) {
  const Buffer model = allocate(gpu(), 2048 * MiB);
  const Pager pager(gpu(), {.device_budget = 8 * MiB});
  for (const char* key : {"a", "b", "c"}) pager.add(key, {41 * MiB / 10}, DType::U8);
  std::ignore = pager.acquire("a", Stream(gpu()));
  EXPECT_EQ(sim::counters().device_bytes - model.size(), 10 * MiB);
}

TEST_F(PagerFootprint, ItAnswersOtherThreadsWhileItSetsMemoryAside) {
  struct Slow final : DeviceAllocator {
    BufferHandle allocate(std::size_t /*size*/) override {
      if (const auto ask = std::exchange(meanwhile, nullptr)) std::thread(ask).join();
      return {};
    }
    void deallocate(const BufferHandle& /*handle*/) noexcept override {}
    std::function<void()> meanwhile;
  };
  const Pager pager = pager_of_weights(budget);
  const auto allocator = std::make_shared<Slow>();
  bool answered = false;
  allocator->meanwhile = [&] { answered = pager.stats().device_budget == budget; };
  set_allocator(gpu(), allocator);
  EXPECT_TRUE(throws(OutOfMemory, [&] { std::ignore = pager.acquire("0", Stream(gpu())); }));
  set_allocator(gpu(), nullptr);
  EXPECT_TRUE(answered);
  read_all(pager);
}

TEST_F(PagerFootprint, ItTakesOverTheMemoryOfAnEarlierPager) {
  const auto run_a_pager = [this] {
    const Pager pager = pager_of_weights(budget);
    read_all(pager);
    pager.synchronize();
  };
  run_a_pager();
  const std::size_t allocations = memory_stats(gpu()).device_allocations;
  run_a_pager();
  EXPECT_EQ(memory_stats(gpu()).device_allocations, allocations);
}

TEST_F(PagerFootprint, ALeaseInTheMiddleOfItsMemoryDoesNotShrinkTheBudget) {
  const Pager pager(gpu(), {.device_budget = budget});
  const Stream stream(gpu());
  for (const auto& [key, mib] : {std::pair("a", 6), {"b", 2}, {"c", 14}}) {
    pager.add(key, pinned(Bytes(static_cast<std::size_t>(mib) * MiB, 1)).freeze());
  }
  std::ignore = pager.acquire("a", stream);
  const Lease middle = pager.acquire("b", stream);
  EXPECT_TRUE(same_bytes(read(pager.acquire("c", stream).view()), Bytes(14 * MiB, 1)));
}

TEST_F(PagerFootprint, ABlockedStreamDoesNotHoldUpWhatFitsTheBudget) {
  const Pager pager(gpu(), {.device_budget = budget});
  const Stream stream(gpu());
  const Stream blocked(gpu());
  for (const auto& [key, mib] : {std::pair("a", 6), {"b", 2}, {"c", 14}}) {
    pager.add(key, pinned(Bytes(static_cast<std::size_t>(mib) * MiB, 1)).freeze());
  }
  std::ignore = pager.acquire("a", stream);
  const Gate gate(blocked);
  std::ignore = pager.acquire("b", blocked);
  EXPECT_TRUE(same_bytes(read(pager.acquire("c", stream).view()), Bytes(14 * MiB, 1)));
}

}  // namespace
}  // namespace ferry::testing
