#include <atomic>
#include <cstddef>
#include <latch>
#include <thread>
#include <vector>

#include <gtest/gtest.h>

#include "kernels/pieces.hpp"
#include "kernels/sharing_model.hpp"

namespace ferry::kernels {
namespace {

/// Counts how often each piece has been run.
class PieceCounts {
 public:
  explicit PieceCounts(const Pieces& pieces) : runs_(pieces.count()) {}

  void add(std::size_t first, std::size_t last) {
    for (std::size_t piece = first; piece < last; ++piece) ++runs_.at(piece);
  }
  [[nodiscard]] bool each_ran_once() const {
    return std::ranges::all_of(runs_, [](const std::atomic<int>& runs) { return runs == 1; });
  }

 private:
  std::vector<std::atomic<int>> runs_;
};

TEST(Pieces, OneThreadTakesAllIfNoOtherComes) {
  for (const std::size_t threads : {1U, 2U, 7U, 64U, 65U, 200U}) {
    for (const std::size_t each : {1U, 2U, 5U, 64U}) {
      Pieces pieces(threads, each);
      PieceCounts runs(pieces);
      pieces.take_part(3, [&](std::size_t first, std::size_t last) { runs.add(first, last); });
      EXPECT_GE(pieces.count(), std::min<std::size_t>(threads, 64));
      EXPECT_LE(pieces.count(), threads * each);
      EXPECT_TRUE(runs.each_ran_once()) << threads << " threads, " << each << " pieces each";
      pieces.take_part(0, [](std::size_t, std::size_t) { ADD_FAILURE() << "a piece was left"; });
    }
  }
}

TEST(Pieces, AStalledThreadKeepsOnlyWhatItHasTaken) {
  Pieces pieces(2, 16);
  PieceCounts runs(pieces);
  std::latch stalled(1);
  std::latch resume(1);
  std::size_t kept = 0;
  std::thread slow([&] {
    pieces.take_part(1, [&](std::size_t first, std::size_t last) {
      kept += last - first;
      runs.add(first, last);
      stalled.count_down();
      resume.wait();
    });
  });
  stalled.wait();
  pieces.take_part(0, [&](std::size_t first, std::size_t last) { runs.add(first, last); });
  EXPECT_TRUE(runs.each_ran_once());
  resume.count_down();
  slow.join();
  EXPECT_EQ(kept, 8U);
}

TEST(Pieces, RacingThreadsRunEachOnce) {
  constexpr std::size_t racers = 4;
  for (int round = 0; round < 100; ++round) {
    Pieces pieces(racers, 64);
    PieceCounts runs(pieces);
    std::latch start(racers);
    std::vector<std::thread> threads;
    threads.reserve(racers);
    for (std::size_t i = 0; i < racers; ++i) {
      threads.emplace_back([&] {
        start.arrive_and_wait();
        pieces.take_part(0, [&](std::size_t first, std::size_t last) { runs.add(first, last); });
      });
    }
    for (std::thread& thread : threads) thread.join();
    ASSERT_TRUE(runs.each_ran_once());
  }
}

/// Of `copies` made-up copies that take `alone` ns on one thread, how many the model shares.
int count_shared(SharingModel& model, int copies, double alone, double overhead) {
  constexpr double work = 500'000;
  int shared = 0;
  for (int i = 0; i < copies; ++i) {
    if (model.sharing_pays(work)) {
      model.record_shared(work, alone / 2 + overhead, 2, work / 2, alone / 2);
      ++shared;
    } else {
      model.record_alone(work, alone);
    }
  }
  return shared;
}

TEST(SharingModel, SharesWhileThatIsFaster) {
  SharingModel model;
  EXPECT_GT(count_shared(model, 1000, 4000, 600), 990);
}

TEST(SharingModel, FollowsTheCostOfReachingAnotherCore) {
  SharingModel model;
  EXPECT_LT(count_shared(model, 10'000, 4000, 5000), 100);
  EXPECT_GT(count_shared(model, 10'000, 4000, 600), 9000);
}

TEST(SharingModel, StopsWhenSharingSlowsTheCallersOwnPart) {
  constexpr double work = 500'000;
  SharingModel model;
  count_shared(model, 100, 4000, 600);
  int shared = 0;
  for (; shared < 1000 && model.sharing_pays(work); ++shared) {
    model.record_shared(work, 28'000, 2, work / 2, 25'000);
  }
  EXPECT_LT(shared, 10);
}

TEST(SharingModel, PassesOverOneInterruptedCopy) {
  SharingModel model;
  count_shared(model, 100, 4000, 600);
  count_shared(model, 1, 4000, 1e9);
  EXPECT_EQ(count_shared(model, 100, 4000, 600), 100);
}

}  // namespace
}  // namespace ferry::kernels
