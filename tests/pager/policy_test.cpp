// What each policy fetches. bench/routing.py measures longer traces.

#include <algorithm>
#include <list>
#include <numeric>
#include <random>

#include "support/support.hpp"

namespace ferry::testing {
namespace {

class PagerPolicies : public ::testing::Test {
 protected:
  using enum PagerPolicy;
  /// The groups that are needed at once, step by step.
  using Steps = std::vector<std::vector<std::string>>;

  static constexpr unsigned layer_count = 4;
  static constexpr unsigned expert_count = 32;

  /// Each token passes `dense` groups and two experts in each layer. Popularity follows Zipf's law,
  /// and there are new favourites after every 100 tokens.
  static Steps mixture(unsigned tokens, unsigned dense) {
    std::vector<double> bounds;
    for (double sum = 0; bounds.size() < expert_count;) {
      bounds.push_back(sum += 1 / static_cast<double>(bounds.size() + 1));
    }
    std::mt19937 random(1);
    Steps steps;
    for (unsigned token = 0; token < tokens; ++token) {
      for (unsigned layer = 0; layer < layer_count; ++layer) {
        const std::string prefix = std::to_string(layer) + '.';
        const auto expert = [&] {
          const double draw = bounds.back() * static_cast<double>(random()) / 0x1p32;
          const auto rank = std::ranges::lower_bound(bounds, draw) - bounds.begin();
          const unsigned shift = token / 100 * 11;
          return prefix + std::to_string((rank + shift) % expert_count);
        };
        for (unsigned i = 0; i < dense; ++i)
          steps.push_back({prefix + "dense" + std::to_string(i)});
        std::vector chosen{expert(), expert()};
        while (chosen[1] == chosen[0]) chosen[1] = expert();
        steps.push_back(chosen);
      }
    }
    return steps;
  }

  static Steps cycle(const std::string& model, unsigned layers, unsigned passes) {
    Steps steps;
    for (unsigned i = 0; i < passes * layers; ++i)
      steps.push_back({model + std::to_string(i % layers)});
    return steps;
  }

  /// Every group is one byte.
  [[nodiscard]] PagerStats replay(const Steps& steps, std::size_t room, PagerPolicy policy) const {
    const Pager pager(stream.device(), {.device_budget = room, .policy = policy});
    for (const auto& keys : steps) {
      for (const std::string& name : keys) {
        if (!pager.contains(name)) pager.add(name, {1}, DType::U8);
      }
    }
    for (const auto& keys : steps) {
      std::ignore = pager.acquire_all(keys, stream, LeaseMode::ReadOnly);
      stream.synchronize();
    }
    pager.synchronize();
    EXPECT_LE(pager.stats().peak_device_bytes, room);
    return pager.stats();
  }

  [[nodiscard]] double fetches(const Steps& steps, std::size_t room, PagerPolicy policy) const {
    const PagerStats stats = replay(steps, room, policy);
    return static_cast<double>(stats.misses + stats.prefetches);
  }

  const Stream stream{Device::cpu()};
};

TEST_F(PagerPolicies, RecencyIsExactlyLeastRecentlyUsed) {
  constexpr std::size_t room = 80;
  const Steps steps = mixture(300, 1);
  std::list<std::string> resident;
  std::size_t misses = 0;
  for (const auto& keys : steps) {
    for (const std::string& name : keys) {
      if (resident.remove(name) == 0) ++misses;
      resident.push_back(name);
    }
    while (resident.size() > room) resident.pop_front();
  }
  const PagerStats stats = replay(steps, room, Recency);
  EXPECT_EQ(stats.misses, misses);
  EXPECT_EQ(stats.prefetches, 0);
}

TEST_F(PagerPolicies, OnExpertsFrequencyBeatsRecencyAndAutoIsAsGood) {
  const Steps steps = mixture(400, 0);
  const double by_frequency = fetches(steps, 32, Frequency);
  EXPECT_LT(by_frequency, 0.92 * fetches(steps, 32, Recency));
  EXPECT_LT(fetches(steps, 32, Auto), 1.02 * by_frequency);
}

TEST_F(PagerPolicies, OnLayersAutoIsSequence) {
  const Steps once = cycle("", 100, 6);
  EXPECT_EQ(replay(once, 50, Sequence).misses, 101);
  Steps twice;
  for (const auto& keys : once) twice.insert(twice.end(), 2, keys);
  for (const Steps& steps : {once, twice}) {
    const PagerStats by_sequence = replay(steps, 50, Sequence);
    const PagerStats automatic = replay(steps, 50, Auto);
    EXPECT_EQ(automatic.misses, by_sequence.misses);
    EXPECT_EQ(automatic.prefetches, by_sequence.prefetches);
  }
}

TEST_F(PagerPolicies, AutoFollowsLayersOfWhichAFewAreSkippedOrAdded) {
  for (const bool skips : {true, false}) {
    std::mt19937 random(1);
    Steps steps;
    for (const auto& keys : cycle("", 32, 60)) {
      const bool is_odd = random() % 25 == 0;
      if (!is_odd || !skips) steps.push_back(keys);
      if (is_odd && !skips) steps.push_back({"extra" + std::to_string(random() % 4)});
    }
    EXPECT_LE(replay(steps, 16, Auto).misses, 2 * replay(steps, 16, Sequence).misses) << skips;
  }
}

TEST_F(PagerPolicies, OnLayersAndExpertsAutoIsAsGoodAsTheBest) {
  const Steps steps = mixture(200, 6);
  for (const std::size_t room : {16U, 56U}) {
    const double best = std::min(fetches(steps, room, Sequence), fetches(steps, room, Frequency));
    EXPECT_LT(fetches(steps, room, Auto), 1.02 * best) << room;
  }
}

TEST_F(PagerPolicies, AutoFetchesAheadForModelsThatTakeTurnsAtRandom) {
  std::mt19937 random(1);
  Steps steps;
  for (int pass = 0; pass < 200; ++pass) {
    std::ranges::copy(cycle(random() % 2 == 0 ? "a" : "b", 10, 1), std::back_inserter(steps));
  }
  // Once the policy has seen both orders, it misses only the first layer of each pass.
  EXPECT_LE(replay(steps, 6, Auto).misses, 200 + 2 * 10);
}

TEST_F(PagerPolicies, AutoFindsAnOrderAgainAfterExperts) {
  Steps steps = mixture(100, 0);
  const std::size_t before = replay(steps, 32, Auto).misses;
  std::ranges::copy(cycle("layer", 64, 20), std::back_inserter(steps));
  EXPECT_LT(replay(steps, 32, Auto).misses - before, 4 * 64);
}

}  // namespace
}  // namespace ferry::testing
