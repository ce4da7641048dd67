#include "kernels/plan.hpp"

#include <array>
#include <tuple>
#include <vector>

#include <gmock/gmock.h>

#include "kernels/read_ahead.hpp"
#include "kernels/strategy.hpp"

namespace ferry::kernels {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;

std::span<const Axis> axes_of(const MergedAxes& layout) { return layout.axes; }

TEST(MergedAxes, MergesAxesThatAreAdjacentOnBothSides) {
  const std::array<Axis, 4> axes{{{3, 4, 2}, {1, 999, 999}, {5, 12, 6}, {7, 60, 32}}};
  EXPECT_THAT(axes_of(MergedAxes(axes, 4, 2)),
              ElementsAre(FieldsAre(15, 4, 2), FieldsAre(7, 60, 32)));
}

TEST(MergedAxes, WritesForwards) {
  const std::array<Axis, 1> axes{{{10, -4, 4}}};
  const MergedAxes layout(axes, 4, 4);
  EXPECT_THAT(axes_of(layout), ElementsAre(FieldsAre(10, 4, -4)));
  EXPECT_THAT(layout.origin, FieldsAre(-36, 36));
}

TEST(Blocks, OfATransposeHaveRunsOnBothSides) {
  const std::array<Axis, 2> axes{{{1000, 4, 4000}, {1000, 4000, 4}}};
  const Blocks blocks(axes, 8192, 64, Blocks::Order::Destination);
  Axes block;
  blocks.locate(0, block);
  EXPECT_THAT(std::span(block), ElementsAre(FieldsAre(128, 4, 4000), FieldsAre(64, 4000, 4)));
  EXPECT_EQ(blocks.count(), 8 * 16);
}

TEST(Blocks, ReachBeyondFourGibibytes) {
  constexpr std::int64_t side = 100'003;
  const std::array<Axis, 2> axes{{{side, 1, side}, {side, side, 1}}};
  const Blocks blocks(axes, 32768, 256, Blocks::Order::Panels);
  Axes block;
  const Offsets start = blocks.locate(blocks.count() - 1, block);
  EXPECT_EQ(start.dst_offset + block[0].extent - 1 + (block[1].extent - 1) * side, side * side - 1);
  EXPECT_EQ(start.src_offset + (block[0].extent - 1) * side + block[1].extent - 1, side * side - 1);
}

TEST(Footprint, ListsTheLinesOfEachStretchInTurn) {
  const std::array<Axis, 3> axes{{{2, 0, 1000}, {25, 0, -4}, {9, 0, 0}}};
  EXPECT_THAT(Footprint(axes, 4).lines(), ElementsAre(-96, -32, 3, 904, 968, 1003));
}

TEST(CopyStrategy, StreamsOnlyBeyondTheCacheAndOnlyIfItCan) {
  KernelSet kernels{.fence = []() noexcept {}};
  const Machine machine{&kernels, 4, 100, 1000, largest_tile};
  EXPECT_EQ(CopyStrategy(machine, 500, 500).store(), Store::Cached);
  EXPECT_EQ(CopyStrategy(machine, 500, 501).store(), Store::Streaming);
  EXPECT_EQ(CopyStrategy(machine, 250, 251, {.scatters = true}).store(), Store::Streaming);
  kernels.fence = nullptr;
  EXPECT_EQ(CopyStrategy(machine, 500, 501).store(), Store::Cached);
}

TEST(CopyStrategy, KeepsSmallWorkInOnePiece) {
  const Machine machine{&supported_kernel_sets().front(), 4, 100, 1000, largest_tile};
  std::vector<std::tuple<std::size_t, std::size_t>> ranges;
  CopyStrategy(machine, 99, 100).share(50, [&](std::size_t first, std::size_t last) {
    ranges.emplace_back(first, last);
  });
  EXPECT_THAT(ranges, ElementsAre(FieldsAre(0, 50)));
}

TEST(KernelSets, TheFastestIsChosenUnlessAnotherIsNamed) {
  const std::vector<KernelSet> sets{{.name = "portable"}, {.name = "AVX2"}};
  EXPECT_EQ(choose_kernel_set(sets, "").name, "AVX2");
  EXPECT_EQ(choose_kernel_set(sets, "Portable").name, "portable");
  EXPECT_EQ(choose_kernel_set(sets, "neon").name, "AVX2");
}

}  // namespace
}  // namespace ferry::kernels
