#include <array>
#include <random>

#include <ferry/shape.hpp>

#include "base/checked.hpp"
#include "base/dtype.hpp"
#include "kernels/fixtures.hpp"
#include "kernels/random_layout.hpp"

namespace ferry::kernels {
namespace {

using enum DType;

constexpr std::array one_of_each_width{U8, BF16, F32, F64, C128};

std::int64_t size_of(DType dtype) { return detail::as_signed(detail::element_size(dtype)); }

/// Returns a transpose of a dense source of `height` by `width` elements.
LayoutCase transposed(DType to, DType from, std::int64_t height, std::int64_t width) {
  return {
      to,
      from,
      {{height, size_of(to), width * size_of(from)}, {width, height * size_of(to), size_of(from)}}};
}

class Layouts : public EachKernelSet {
 protected:
  static void check(const LayoutCase& layout) {
    Machine large_tiles = cramped();
    large_tiles.tile_bytes = roomy().tile_bytes;
    for (const Machine& machine : {roomy(), cramped(), large_tiles}) {
      EXPECT_TRUE(matches_plain_loop(machine, layout));
    }
  }
};
INSTANTIATE_TEST_SUITE_P(, Layouts, kernel_sets(), kernel_set_name);

TEST_P(Layouts, TransposeAroundEveryVectorSize) {
  constexpr std::array extents{2, 3, 4, 5, 8, 15, 16, 17, 32, 33, 71};
  for (const DType dtype : one_of_each_width) {
    for (const int height : extents) {
      for (const int width : extents) check(transposed(dtype, dtype, height, width));
    }
  }
}

TEST_P(Layouts, LongRunsAlongSeveralAxesAndRows) {
  constexpr std::int64_t run = 33'002;
  check({BF16,
         BF16,
         {{run / 2, 2, 2}, {2, run + 6, -3 * run}, {2, 3 * run, run + 2}},
         {{0, 6 * run}, {6 * run, 0}},
         6,
         2});
}

TEST_P(Layouts, TransposeAcrossManyTiles) {
  check(transposed(U8, U8, 263, 1031));
  check(transposed(BF16, F32, 521, 263));
}

TEST_P(Layouts, TransposeIntoWholeCacheLines) {
  for (const DType dtype : one_of_each_width) check(transposed(dtype, dtype, 192, 263));
  check(transposed(F32, BF16, 144, 263));
  check(transposed(BF16, F32, 160, 263));
}

// The kernel for large transposes needs rows of at least 1 KiB in the destination and 256 bytes in
// the source.
TEST_P(Layouts, LargeTransposesAtAnyAlignment) {
  for (const DType dtype : {U8, BF16, F32, F64}) {
    const std::int64_t line = 64 / size_of(dtype);
    for (const std::int64_t height : {16 * line, 16 * line + 1, 19 * line - 1, 34 * line + 3}) {
      LayoutCase layout =
          transposed(dtype, dtype, height, height % 2 == 0 ? 4 * line : 5 * line + 3);
      for (const std::size_t skew : {0U, 1U, 56U}) {
        layout.dst_skew = skew;
        layout.src_skew = 3 * skew;
        EXPECT_TRUE(matches_plain_loop(cramped(), layout));
      }
    }
  }
}

TEST_P(Layouts, LargeTransposesInBatchesWithGapsAndReversed) {
  constexpr std::int64_t height = 531;
  constexpr std::int64_t width = 263;
  for (const std::int64_t dst_pitch : {4 * height + 2, -4 * (height + 13)}) {
    for (const std::int64_t src_pitch : {4 * width + 1, -4 * width, std::int64_t{0}}) {
      const std::vector<Axis> axes{
          {2, 1 << 20, -(1 << 20)}, {height, 4, src_pitch}, {width, dst_pitch, 4}};
      EXPECT_TRUE(matches_plain_loop(cramped(), {F32, F32, axes}));
    }
  }
}

TEST_P(Layouts, ChannelsMoveBothWaysWithACast) {
  for (const int channels : {2, 3, 4}) {
    check(transposed(F32, U8, 9001, channels));
    check(transposed(U8, F32, channels, 9001));
  }
}

TEST_P(Layouts, Reverse) {
  for (const DType dtype : one_of_each_width) {
    for (const int count : {1, 3, 16, 32, 33, 5003}) {
      check({dtype, dtype, {{count, size_of(dtype), -size_of(dtype)}}});
    }
  }
}

TEST_P(Layouts, RunsOfEveryShortLength) {
  for (std::int64_t length = 1; length <= 140; ++length) {
    check({U8, U8, {{5, length, length + 3}, {length, 1, 1}}});
  }
}

TEST_P(Layouts, FillWithACast) {
  for (const DType dtype : one_of_each_width) {
    const std::int64_t size = size_of(dtype);
    check({dtype, I16, {{5003, size, 0}}, {}, 3});
    check({dtype, I16, {{7, 1100 * size, 2}, {1031, size, 0}}});
    check({dtype, dtype, {{1031, 3 * size, 0}}});
  }
}

TEST_P(Layouts, GatherRowsFromBytesToBlocks) {
  for (const std::int64_t length : {1, 16, 100, 301, 1024, 20011}) {
    for (const DType from : {F32, F16}) {
      LayoutCase layout{F32, from, {{length, 4, size_of(from)}}};
      const std::int64_t rows = length > 1024 ? 3 : 61;
      for (std::int64_t i = 0; i < rows; ++i) {
        layout.rows.push_back({i * length * 4, i * i % rows * length * size_of(from)});
      }
      check(layout);
    }
  }
}

TEST_P(Layouts, QuantisedTypesMoveAsTheyAre) { check(transposed(QInt32, QInt32, 19, 23)); }

// The property test's cases, for a cross build, which has no RapidCheck to shrink them.
TEST_P(Layouts, SeededRandomCases) {
  std::mt19937_64 random(1);
  const auto draw = [&](std::int64_t least, std::int64_t most) {
    return std::uniform_int_distribution(least, most)(random);
  };
  for (int i = 0; i < 600 && !HasFailure(); ++i) check(random_layout(draw));
}

TEST_P(Layouts, TheHighestRank) {
  constexpr int halved = 12;
  LayoutCase layout{U16, U8, std::vector<Axis>(Shape::max_rank, {1, 7, -7})};
  for (std::size_t i = 0; i < halved; ++i) layout.axes[5 * i] = {2, 2 << i, 1 << (halved - 1 - i)};
  check(layout);
}

}  // namespace
}  // namespace ferry::kernels
