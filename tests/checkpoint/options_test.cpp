#include <atomic>
#include <numeric>
#include <random>

#include "support/checkpoint_files.hpp"

namespace ferry::testing {
namespace {

using enum ErrorCode;
using Ints = std::vector<std::int32_t>;

class Options : public ::testing::Test {
 protected:
  /// A checkpoint whose one tensor, "t", counts up from 0.
  Checkpoint counting(const Shape& shape) {
    Ints values(shape.elements());
    std::iota(values.begin(), values.end(), 0);
    whole = tensor_of(cpu, values, shape);
    save(folder.path(), {{"t", *whole}}, stream);
    return Checkpoint::open(folder.path());
  }

  [[nodiscard]] Checkpoint open(const std::vector<StoredTensor>& tensors) const {
    return Checkpoint::open(folder.write("model.safetensors", safetensors_file(tensors)));
  }

  [[nodiscard]] Array part(const Checkpoint& checkpoint, const Slice& slice,
                           ReadMode mode = ReadMode::Auto) const {
    return checkpoint.load(stream, {.slices = {{"t", slice}}, .read = mode}).at("t");
  }

  const TempFolder folder;
  const Device cpu = Device::cpu();
  const Stream stream{cpu};
  std::optional<BufferView> whole;
};

TEST_F(Options, OnlyTheNamedTensorsAreRead) {
  const Checkpoint checkpoint = open(numbered_tensors(4, 100));
  const Checkpoint::Arrays arrays = checkpoint.load(stream, {.names = {{"3", "1", "3"}}});
  ASSERT_EQ(arrays.size(), 2);
  EXPECT_EQ(read(arrays.at("3")), pattern(100, 3));
  stream.synchronize();
  EXPECT_EQ(checkpoint.read_stats(), ReadStats{.buffered_bytes = 200});
  EXPECT_TRUE(checkpoint.load(stream, {.names = std::vector<std::string>()}).empty());
}

TEST_F(Options, ALookUpOfATensorThatWasNotLoadedNamesIt) {
  const Checkpoint::Arrays arrays = open(numbered_tensors(4, 100)).load(stream, {.names = {{"1"}}});
  EXPECT_EQ(read(find_tensor(arrays, "1")), pattern(100, 1));
  EXPECT_TRUE(
      throws(InvalidArgument, [&] { static_cast<void>(find_tensor(arrays, "2")); }, {"\"2\""}));
}

TEST_F(Options, WhatMakesNoSenseIsRefusedAtTheCall) {
  const Checkpoint checkpoint = counting({4, 6});
  const auto loading = [&](const LoadOptions& options) {
    return [&, options] { static_cast<void>(checkpoint.load(stream, options)); };
  };
  EXPECT_TRUE(throws(InvalidArgument, loading({.names = {{"u"}}}), {"\"u\""}));
  EXPECT_TRUE(throws(InvalidArgument, loading({.slices = {{"u", {}}}}), {"\"u\""}));
  EXPECT_TRUE(throws(InvalidArgument, loading({.dtype = DType::I8}), {"floating", "i8"}));
  EXPECT_TRUE(throws(OutOfRange, loading({.slices = {{"t", {.axis = 2}}}}), {"\"t\"", "axis 2"}));
  EXPECT_TRUE(throws(OutOfRange, loading({.slices = {{"t", {.index = 4}}}}), {"\"t\"", "4"}));
  EXPECT_TRUE(throws(InvalidArgument, loading({.slices = {{"t", {.step = 0}}}}), {"step"}));
  EXPECT_TRUE(throws(InvalidArgument, loading({.slices = {{"t", {.start = 1, .index = 1}}}})));
}

// The expected values are NumPy's, for np.arange(12).reshape(3, 4).
TEST_F(Options, SlicesAreNumPys) {
  const Checkpoint checkpoint = counting({3, 4});
  const auto expect = [&](const Slice& slice, const Shape& shape, const Ints& values) {
    const Array array = part(checkpoint, slice);
    EXPECT_EQ(array.shape(), shape) << slice;
    EXPECT_EQ(array.to_vector<std::int32_t>(), values) << slice;
    EXPECT_EQ(checkpoint.tensors({.slices = {{"t", slice}}}).at(0).shape, shape) << slice;
  };
  expect({0, 1, 1, 2}, {0, 4}, {});
  expect({1, 3, 1}, {3, 0}, {});
  expect({1, {}, {}, 2}, {3, 2}, {0, 2, 4, 6, 8, 10});
  expect({0, -2, 99}, {2, 4}, {4, 5, 6, 7, 8, 9, 10, 11});
  expect({-1, -1, 0, -2}, {3, 2}, {3, 1, 7, 5, 11, 9});
  expect({.index = 1}, {4}, {4, 5, 6, 7});
  expect({.axis = 1, .index = -1}, {3}, {3, 7, 11});
}

TEST_F(Options, AnySliceInAnyModeEqualsTheSliceOfTheWhole) {
  std::mt19937 random(7);
  const auto between = [&](int low, int high) {
    return std::uniform_int_distribution(low, high)(random);
  };
  // The large ones take several pieces, with long runs, short ones, and wide gaps.
  for (const Shape& shape : {Shape{5, 7, 3}, Shape{3, 701, 601}, Shape{1100, 1103, 1}}) {
    const Checkpoint checkpoint = counting(shape);
    for (int round = 0; round < 12; ++round) {
      const int axis = round % 3;
      const auto extent = static_cast<int>(shape[static_cast<std::size_t>(axis)]);
      const int step = std::array{1, 1, -1, 2, -3}.at(static_cast<std::size_t>(between(0, 4)));
      const auto [low, high] = std::minmax({between(0, extent), between(0, extent)});
      const Slice slice{axis, step > 0 ? low : high, step > 0 ? high + 1 : low, step};
      const auto mode = static_cast<ReadMode>(round % 4);
      EXPECT_TRUE(same_bytes(read(part(checkpoint, slice, mode)),
                             read(whole->sliced(axis, slice.start, slice.stop, step))))
          << shape << slice << mode;
    }
  }
}

TEST_F(Options, ARankReadsOnlyItsShare) {
  for (const int axis : {0, 1}) {
    const Checkpoint checkpoint = counting({512, 512});
    part(checkpoint, {axis, 128, 256}).eval();
    EXPECT_EQ(checkpoint.read_stats(), ReadStats{.buffered_bytes = whole->size() / 4});
  }
}

TEST_F(Options, PackedTensorsAreCutBetweenBytes) {
  const Checkpoint checkpoint = open({{"t", "F6_E2M3", {2, 8}, pattern(12)}});
  const Bytes bytes = pattern(12);
  const Array columns = part(checkpoint, {1, 4, 8});
  EXPECT_EQ(columns.shape(), (Shape{2, 4}));
  EXPECT_EQ(columns.dtype(), DType::F6E2M3);
  EXPECT_EQ(read(columns), (Bytes{bytes[3], bytes[4], bytes[5], bytes[9], bytes[10], bytes[11]}));
  EXPECT_EQ(read(part(checkpoint, {.index = 1})), Bytes(bytes.begin() + 6, bytes.end()));
  EXPECT_TRUE(throws(Unsupported, [&] { part(checkpoint, {1, 2, 6}).eval(); }, {"block of 4"}));
}

TEST_F(Options, ProgressRisesToTheTotalBeforeTheLoadCompletes) {
  std::vector<std::size_t> reports;
  const auto note = [&](std::size_t done, std::size_t total) {
    EXPECT_EQ(total, 10 * MiB);
    reports.push_back(done);
  };
  static_cast<void>(open(numbered_tensors(2, 5 * MiB)).load(stream, {.progress = note}));
  stream.synchronize();
  ASSERT_GE(reports.size(), 4);
  EXPECT_TRUE(std::ranges::is_sorted(reports));
  EXPECT_EQ(reports.back(), 10 * MiB);
}

TEST_F(Options, ACallbackThatThrowsFailsTheLoad) {
  const auto boom = [](std::size_t, std::size_t) { throw std::runtime_error("boom"); };
  static_cast<void>(open(numbered_tensors(1, 5)).load(stream, {.progress = boom}));
  EXPECT_TRUE(fails(stream.record(), TaskFailed, {"progress", "boom"}));
}

TEST_F(Options, StoppingFailsWhatHasNotArrived) {
  struct Token {
    const std::atomic<bool>* flag;
    [[nodiscard]] bool stop_requested() const { return *flag; }
  };
  std::atomic<bool> stop = false;
  const Checkpoint checkpoint = open(numbered_tensors(100, 10));
  const Checkpoint::Arrays arrays = checkpoint.load(
      stream, {.progress = [&](std::size_t, std::size_t) { stop = true; }, .stop = Token{&stop}});
  EXPECT_TRUE(fails(stream.record(), Cancelled));
  EXPECT_TRUE(throws(Cancelled, [&] { arrays.at("99").eval(); }, {"\"99\""}));
  const std::size_t arrived = checkpoint.read_stats().buffered_bytes / 10;
  EXPECT_TRUE(arrived >= 1 && arrived <= 16) << arrived;
}

TEST_F(Options, DestinationsThatOverlapAreWrittenInOrder) {
  const Checkpoint checkpoint = open(numbered_tensors(2, 8));
  const Buffer buffer = allocate(cpu, 12);
  checkpoint.load_into({{"1", {buffer, 4, 8}}, {"0", {buffer, 0, 8}}}, stream);
  Bytes expected = pattern(8, 0);
  const Bytes second = pattern(8, 1);
  expected.insert(expected.end(), second.begin() + 4, second.end());
  EXPECT_EQ(read(buffer), expected);
}

TEST(Regions, PackedElementsAreCutAlongSeveralAxesBetweenBytes) {
  const TempFolder folder;
  const Bytes bytes = pattern(24);
  const Checkpoint checkpoint =
      Checkpoint::open(folder.write("f4", safetensors_file({{"x", "F4", {2, 3, 8}, bytes}})));
  const auto load = [&](std::int64_t start) {
    const TensorRegion region{
        {.axis = 0, .index = 1}, {.axis = -1, .start = start}, {.axis = 1, .step = 2}};
    return checkpoint.load(Stream(Device::cpu()), {.regions = {{"x", region}}}).at("x");
  };
  EXPECT_EQ(load(4).shape(), (Shape{2, 4}));
  EXPECT_EQ(read(load(4)), (Bytes{bytes[14], bytes[15], bytes[22], bytes[23]}));
  EXPECT_TRUE(throws(ErrorCode::Unsupported, [&] { load(3); }, {"cut a block of 2"}));
}

}  // namespace
}  // namespace ferry::testing
