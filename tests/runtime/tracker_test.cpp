#include "runtime/tracker.hpp"

#include <bitset>
#include <random>
#include <set>

#include "base/layout.hpp"
#include "runtime/internal.hpp"
#include "runtime/storage.hpp"
#include "runtime/timeline.hpp"
#include "support/support.hpp"

namespace ferry::testing {
namespace {

using detail::ByteSet;
using detail::Internal;
using detail::Operation;

/// A random strided or indexed set of bytes below address 256, together with the same set as bits.
struct SomeBytes {
  explicit SomeBytes(std::mt19937& random) {
    const auto between = [&](int low, int high) {
      return low + static_cast<std::int64_t>(random() % static_cast<unsigned>(high - low + 1));
    };
    const detail::Layout layout{{between(1, 5), between(1, 3), between(1, 3)},
                                {between(-6, 6), between(-3, 3), between(-2, 2)},
                                between(34, 90)};
    const std::int64_t width = between(1, 2);
    std::vector<std::int64_t> rows(static_cast<std::size_t>(between(0, 4)));
    for (std::int64_t& row : rows) row = between(0, static_cast<int>(layout.shape[0]) - 1);
    set = rows.empty() ? ByteSet::of(layout, static_cast<std::size_t>(width), 3)
                       : ByteSet::of_rows(layout, static_cast<std::size_t>(width), 3, rows);

    const std::int64_t row_size = layout.shape[1] * layout.shape[2];
    for (std::int64_t i = 0; i < layout.shape[0] * row_size; ++i) {
      if (!rows.empty() && std::ranges::count(rows, i / row_size) == 0) continue;
      const std::int64_t at = layout.origin + i / row_size * layout.strides[0] +
                              i % row_size / layout.shape[2] * layout.strides[1] +
                              i % layout.shape[2] * layout.strides[2];
      bits.set(static_cast<std::size_t>(3 + at * width));
      bits.set(static_cast<std::size_t>(3 + at * width + width - 1));
    }
  }

  ByteSet set{0, 0};
  std::bitset<256> bits;
};

TEST(ByteSet, HasExactlyTheBytesOfItsElements) {
  std::mt19937 random(1);  // NOLINT(*-random-generator-seed)
  for (int trial = 0; trial < 3000; ++trial) {
    const SomeBytes a(random);
    const SomeBytes b(random);
    const detail::Range window{random() % 128, 64 + random() % 192};
    const ByteSet clipped = a.set.shifted(1000).clipped({window.begin + 1000, window.end + 1000});
    std::bitset<256> expected;
    std::bitset<256> listed;
    for (std::size_t at = window.begin; at < window.end; ++at) expected[at] = a.bits[at];
    clipped.for_each_run([&](detail::Range run) {
      for (std::size_t at = run.begin; at < run.end; ++at) listed.set(at - 1000);
    });
    ASSERT_EQ(listed, expected) << trial;
    ASSERT_EQ(clipped.intersects(b.set.shifted(1000)), (expected & b.bits).any()) << trial;
  }
}

TEST(ByteSet, OneOfTooManyRunsIsKnownByItsBounds) {
  const auto every_other = [](std::int64_t count) { return ByteSet::of({{count}, {2}}, 1, 0); };
  EXPECT_FALSE(every_other(ByteSet::most_runs).intersects({1, 2}));
  EXPECT_FALSE(every_other(ByteSet::most_runs + 1).is_exact());
  EXPECT_TRUE(every_other(ByteSet::most_runs + 1).intersects({1, 2}));
}

/// Work that never runs, whose graph can be looked at.
class TrackerTest : public ::testing::Test {
 protected:
  ~TrackerTest() override {
    for (const auto& operation : operations) Operation::start(operation);
  }

  void add(const Stream& stream, const ByteSet& bytes, bool writes) {
    detail::Timeline& timeline = Internal::timeline(stream);
    const auto& operation = operations.emplace_back(timeline.make_barrier());
    operation->declare({storage, bytes, writes});
    timeline.accept(operation);
  }

  const std::shared_ptr<detail::Storage> storage = detail::Storage::stand_in(MiB);
  std::vector<std::shared_ptr<Operation>> operations;
};

// There is enough work to move entries from the tracker's list into its map many times.
TEST_F(TrackerTest, WorkFollowsAllThatConflictsWithItAndNothingElse) {
  constexpr std::size_t count = 400;
  std::mt19937 random(2);  // NOLINT(*-random-generator-seed)
  std::vector<Stream> streams;
  while (streams.size() < 40) streams.emplace_back(Device::cpu());
  struct Use {
    std::bitset<256> bits;
    bool writes;
    std::size_t stream;
  };
  std::vector<Use> uses;
  std::map<const Operation*, std::size_t> numbers;
  while (uses.size() < count) {
    const SomeBytes bytes(random);
    const bool reads_all = random() % 8 == 0;  // A few streams do so again and again.
    uses.push_back(reads_all ? Use{~std::bitset<256>(), false, random() % 3}
                             : Use{bytes.bits, random() % 3 == 0, random() % streams.size()});
    add(streams[uses.back().stream], reads_all ? ByteSet(0, 256) : bytes.set, uses.back().writes);
    numbers[operations.back().get()] = uses.size() - 1;
  }

  const auto must_follow = [&](std::size_t a, std::size_t b) {
    return uses[a].stream == uses[b].stream ||
           ((uses[a].writes || uses[b].writes) && (uses[a].bits & uses[b].bits).any());
  };
  std::vector<std::bitset<count>> followers(count);
  for (std::size_t i = count; i-- > 0;) {
    for (const Operation* successor : operations[i]->successors()) {
      const std::size_t later = numbers.at(successor);
      ASSERT_TRUE(must_follow(i, later)) << i << " and " << later;
      followers[i] |= followers[later];
      followers[i].set(later);
    }
    for (std::size_t later = i + 1; later < count; ++later) {
      ASSERT_TRUE(followers[i][later] || !must_follow(i, later)) << i << " and " << later;
    }
  }
}

TEST_F(TrackerTest, ABacklogOfFillsAndGathersHasLinearlyManyEdges) {
  constexpr std::int64_t rows = 1000;
  const Stream filling(Device::cpu());
  const Stream gathering(Device::cpu());
  const detail::Layout table = detail::row_major({2 * rows, 8});
  for (std::int64_t row = 0; row < 2 * rows; ++row) {
    add(filling, ByteSet::of_rows(table, 1, 0, std::array{row}), true);
    // The second half have indices that are not known yet.
    add(gathering,
        row < rows ? ByteSet::of_rows(table, 1, 0, std::array<std::int64_t, 2>{0, row})
                   : ByteSet::within({0, 2 * rows * 8}),
        false);
  }
  std::size_t edges = 0;
  for (const auto& operation : operations) edges += operation->successors().size();
  EXPECT_LT(edges, 4 * operations.size());
}

TEST(AddressMap, OverlappingViewsShareATrackerHoweverTheyGrow) {
  std::vector<std::byte> array(3000);
  const auto wrap = [&](std::size_t begin, std::size_t end) {
    return BufferView::wrap(std::span(array).subspan(begin, end - begin));
  };
  std::vector<BufferView> views;
  for (std::size_t i = 1; i <= 1000; ++i) views.push_back(wrap(1000, 1000 + i));
  for (std::size_t i = 1; i <= 1000; ++i) views.push_back(wrap(1000 - i, 1001));
  for (std::size_t i = 1999; i < 2999; ++i) views.push_back(wrap(i, i + 2));
  std::set<const detail::Tracker*> trackers;
  for (const BufferView& view : views) {
    Internal::storage(view)->for_each_tracker(
        {0, view.size()},
        [&](const detail::Tracker& tracker, detail::Range /*part*/) { trackers.insert(&tracker); });
  }
  EXPECT_EQ(trackers.size(), 1);

  const Gate gate(Stream(Device::cpu()), {}, {views.back()});
  EXPECT_EQ(pending_writes(wrap(0, 3000)).size(), 1);
  EXPECT_TRUE(pending_writes(wrap(0, 2998)).empty());
}

}  // namespace
}  // namespace ferry::testing
