// Threads that share a pager, and wait for each other's leases.

#include <atomic>
#include <future>
#include <random>

#include "support/support.hpp"

namespace ferry::testing {
namespace {

/// Groups "0" to "7" are read-only, and hold patterns of their numbers.
class SharedPagers : public ::testing::Test {
 protected:
  static constexpr std::size_t size = 1000;
  static constexpr std::chrono::duration<double> forever{std::numeric_limits<double>::infinity()};

  [[nodiscard]] Pager pager_with(std::size_t room, std::chrono::duration<double> timeout) const {
    const Pager pager(cpu, {.device_budget = room * size, .lease_timeout = timeout});
    for (unsigned i = 0; i < 8; ++i) {
      HostTransferBuffer buffer({size}, DType::U8);
      std::ranges::copy(pattern(size, i), buffer.as_writable_span<std::uint8_t>().begin());
      pager.add(std::to_string(i), std::move(buffer).freeze());
    }
    return pager;
  }

  /// Acquires on another thread, and returns once that has begun to wait.
  [[nodiscard]] std::future<std::vector<Lease>> waiting_for(const Pager& pager,
                                                            std::vector<std::string> keys,
                                                            const std::string& holding = "") const {
    struct Watch {
      [[nodiscard]] bool stop_requested() const {
        *has_waited = true;
        return false;
      }
      std::shared_ptr<std::atomic<bool>> has_waited = std::make_shared<std::atomic<bool>>();
    };
    const Watch watch;
    auto leases = std::async(std::launch::async, [=, stream = Stream(cpu), keys = std::move(keys)] {
      std::optional<Lease> earlier;
      if (!holding.empty()) earlier = pager.acquire(holding, stream);
      return pager.acquire_all(keys, stream, LeaseMode::ReadOnly, watch);
    });
    while (!*watch.has_waited && is_waiting(leases)) {
    }
    return leases;
  }

  static bool is_waiting(const std::future<std::vector<Lease>>& leases) {
    return leases.wait_for(std::chrono::milliseconds(2)) == std::future_status::timeout;
  }

  const Device cpu = Device::cpu();
  const Stream own{cpu};
};

TEST_F(SharedPagers, EightThreadsTakeTurnsInRoomForTwo) {
  const Pager pager = pager_with(2, forever);
  in_threads(8, [&](int thread) {
    std::mt19937 random(static_cast<unsigned>(thread));
    const Stream stream(cpu);
    for (int step = 0; step < 100; ++step) {
      std::vector<std::string> keys{std::to_string(random() % 8)};
      if (thread % 2 == 0) keys.push_back(std::to_string(random() % 8));
      const std::vector<Lease> leases = pager.acquire_all(keys, stream);
      for (std::size_t i = 0; i < keys.size(); ++i) {
        const auto number = static_cast<unsigned>(std::stoul(keys[i]));
        stream.submit([view = leases[i].view(), number] {
          const Bytes expected = pattern(size, number);
          EXPECT_TRUE(std::ranges::equal(view.as_bytes(), std::as_bytes(std::span(expected))));
        });
      }
    }
    stream.synchronize();
  });
  pager.synchronize();
  EXPECT_EQ(pager.stats().leased_bytes, 0);
  EXPECT_EQ(pager.stats().peak_device_bytes, 2 * size);
}

TEST_F(SharedPagers, ASmallRequestDoesNotPassALargeOne) {
  const Pager pager = pager_with(2, forever);
  Lease held = pager.acquire("0", own);
  own.synchronize();
  auto large = waiting_for(pager, {"1", "2"});
  auto small = waiting_for(pager, {"0"});
  EXPECT_TRUE(is_waiting(small));
  EXPECT_FALSE(pager.try_acquire("0", own));
  held.release();
  std::vector<Lease> leases = large.get();
  EXPECT_TRUE(is_waiting(small));
  leases.clear();
  EXPECT_EQ(read(small.get().front().view()), pattern(size, 0));
}

TEST_F(SharedPagers, NorDoesItPassOneThatHoldsPartOfItsSet) {
  const Pager pager = pager_with(3, forever);
  Lease held = pager.acquire("3", own);
  auto large = waiting_for(pager, {"0", "1", "2"}, "0");
  auto small = waiting_for(pager, {"4"});
  EXPECT_TRUE(is_waiting(small));
  held.release();
  EXPECT_EQ(large.get().size(), 3);
  EXPECT_EQ(read(small.get().front().view()), pattern(size, 4));
}

TEST_F(SharedPagers, AThreadPassesAWaiterThatNeedsItsLease) {
  const Pager pager = pager_with(2, forever);
  Lease held = pager.acquire("0", own);
  auto large = waiting_for(pager, {"1", "2"});
  EXPECT_EQ(read(pager.acquire("3", own).view()), pattern(size, 3));
  held.release();
  EXPECT_EQ(read(large.get().back().view()), pattern(size, 2));
}

TEST_F(SharedPagers, AndPassesThoseWhoWaitBehindThatOne) {
  const Pager pager = pager_with(2, std::chrono::seconds(20));
  Lease held = pager.acquire("0", own);
  auto large = waiting_for(pager, {"1", "2"});
  auto small = waiting_for(pager, {"4"});
  EXPECT_EQ(read(pager.acquire("3", own).view()), pattern(size, 3));
  EXPECT_TRUE(is_waiting(small));
  held.release();
  EXPECT_EQ(read(large.get().back().view()), pattern(size, 2));
  EXPECT_EQ(read(small.get().front().view()), pattern(size, 4));
}

TEST_F(SharedPagers, RoomThatComesFreeGoesToTheEarliestCall) {
  const Pager pager = pager_with(3, {});
  const Stream other(cpu);
  const Gate first(own);
  const Gate second(other);
  pager.acquire("0", own).release();
  std::ignore = pager.acquire_all({"1", "2"}, other);
  auto large = waiting_for(pager, {"3", "4"});
  auto small = waiting_for(pager, {"5"});
  first.open();
  own.synchronize();
  // The small request yields to the large request for a while, but not for ever, because the other
  // stream may be waiting for the small request.
  EXPECT_EQ(read(small.get().front().view()), pattern(size, 5));
  EXPECT_GE(pager.stats().room_wait_time, std::chrono::milliseconds(500));
  second.open();
  EXPECT_EQ(read(large.get().back().view()), pattern(size, 4));
}

TEST_F(SharedPagers, AWaitEndsAtItsTimeLimit) {
  const Pager pager = pager_with(1, std::chrono::milliseconds(20));
  const Lease held = pager.acquire("0", own);
  EXPECT_TRUE(throws(ErrorCode::OutOfMemory, [&] { waiting_for(pager, {"1"}).get(); },
                     {"\"1\"", "lease_timeout"}));
  EXPECT_EQ(pager.stats().leased_bytes, size);
}

TEST_F(SharedPagers, AWaitEndsIfItIsStoppedOrItsGroupIsRemoved) {
  struct Stopped {
    static bool stop_requested() { return true; }
  };
  const Pager pager = pager_with(1, forever);
  const Lease held = pager.acquire("0", own);
  EXPECT_TRUE(throws(ErrorCode::Cancelled, [&] {
    std::ignore = pager.acquire("1", own, LeaseMode::ReadOnly, Stopped());
  }));
  EXPECT_TRUE(throws(ErrorCode::OutOfMemory, [&] { waiting_for(pager, {"1", "2"}).get(); }));
  auto waiting = waiting_for(pager, {"1"});
  pager.remove("1");
  EXPECT_TRUE(throws(ErrorCode::InvalidArgument, [&] { waiting.get(); }, {"\"1\""}));
  own.synchronize();
  EXPECT_TRUE(pager.try_acquire("0", own));
}

}  // namespace
}  // namespace ferry::testing
