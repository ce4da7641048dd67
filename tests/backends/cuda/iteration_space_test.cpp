// Launches too large for the simulator to run are checked by their geometry.

#include "backends/cuda/iteration_space.hpp"

#include <array>
#include <random>
#include <stdexcept>
#include <vector>

#include <gtest/gtest.h>

namespace ferry::cuda {
namespace {

using backend::Axis;

struct Launch {
  ThreadMap map;
  std::int64_t lanes;
};

std::vector<Launch> launches_for(Addresses origin, const std::vector<Axis>& axes) {
  std::vector<Launch> launches;
  IterationSpace(origin, axes, {}, {1, 1})
      .for_each_launch(
          std::array<std::int64_t, 3>{16, 4, 1},
          [&](const ThreadMap& map, std::int64_t lanes) { launches.push_back({map, lanes}); });
  return launches;
}

/// For a map with no table of rows, which reads no memory.
struct NoMemory {
  template <class T>
  const T* reading(std::uint64_t /*address*/) const {
    throw std::logic_error("a read of memory");
  }
};

Addresses locate(const ThreadMap& map, std::uint32_t item) {
  NoMemory memory;
  return map.locate(memory, item);
}

TEST(Divisor, IsExactBelowTwoToThe31) {
  std::mt19937 random(1);
  constexpr auto most = static_cast<std::uint32_t>(ThreadMap::most_items);
  for (unsigned round = 0; round < 100'000; ++round) {
    const auto bits = static_cast<std::uint32_t>(round % 2 == 0 ? random() : ~0U) & most;
    const std::uint32_t value = std::min(most - 2, bits >> round % 32) + 1 + round % 3 / 2;
    const std::uint32_t last_multiple = most / value * value;
    for (const std::uint32_t dividend :
         {0U, value - 1, value, last_multiple - 1, last_multiple, most}) {
      ASSERT_EQ(Divisor(value).quotient(dividend), dividend / value) << dividend << " / " << value;
    }
  }
}

TEST(IterationSpace, CoversARunOfAnySizeExactlyOnce) {
  constexpr std::int64_t size = (std::int64_t{1} << 36) + 7;
  for (const std::uint64_t misalignment : {0U, 1U}) {
    Addresses next{misalignment, std::uint64_t{1} << 40};
    for (const auto& [map, lanes] : launches_for(next, {{size, 1, 1}})) {
      ASSERT_LE(map.items, ThreadMap::most_items);
      EXPECT_EQ(locate(map, 0).dst, next.dst);
      EXPECT_EQ(locate(map, 0).src, next.src);
      next = locate(map, map.items - 1) + backend::Row{lanes, lanes};
    }
    EXPECT_EQ(next.dst, misalignment + size);
  }
}

TEST(IterationSpace, TakesTheWidestItemsThatAreAligned) {
  const auto lanes_for = [](Addresses origin, const std::vector<Axis>& axes) {
    std::vector<std::int64_t> widths;
    for (const Launch& launch : launches_for(origin, axes)) widths.push_back(launch.lanes);
    return widths;
  };
  using Widths = std::vector<std::int64_t>;
  EXPECT_EQ(lanes_for({0, 0}, {{8, 64, 32}, {32, 1, 1}}), Widths{16});
  EXPECT_EQ(lanes_for({0, 4}, {{8, 64, 32}, {32, 1, 1}}), Widths{4});
  EXPECT_EQ(lanes_for({0, 0}, {{8, 65, 32}, {32, 1, 1}}), Widths{1});
  EXPECT_EQ(lanes_for({0, 0}, {{4099, 1, 1}}), (Widths{16, 1}));
}

TEST(IterationSpace, NeighbouringWarpsOfATransposeReadNeighbouringBytes) {
  const ThreadMap map = launches_for({0, 0}, {{128, 128, 1}, {128, 1, 128}}).at(0).map;
  EXPECT_EQ(locate(map, 31).dst, 31);
  EXPECT_EQ(locate(map, 32).src, 1);
}

}  // namespace
}  // namespace ferry::cuda
