#include "conformance/fixture.hpp"

namespace ferry::conformance {

TEST_P(Buffers, EmptyMakesAWritableTensorOnTheDevice) {
  const std::size_t active = memory_stats(device).active_bytes;
  {
    const BufferView matrix = empty({2, 3}, DType::F32, device);
    EXPECT_EQ(matrix.shape(), (Shape{2, 3}));
    EXPECT_EQ(matrix.dtype(), DType::F32);
    EXPECT_EQ(matrix.size(), 24);
    EXPECT_EQ(matrix.buffer().device(), device);

    fill(matrix, 1, stream);
    copy(matrix.sliced(0, 1, 2), tensor<int>({4, 5, 6}, Shape{1, 3}), stream).synchronize();
    EXPECT_EQ(values_of<float>(matrix), (std::vector<float>{1, 1, 1, 4, 5, 6}));
  }
  EXPECT_EQ(memory_stats(device).active_bytes, active);

  EXPECT_EQ(empty({}, DType::BF16, device).size(), 2);
  EXPECT_EQ(empty({6}, DType::F4, device).size(), 3);
  EXPECT_TRUE(throws(InvalidArgument, [&] { static_cast<void>(empty({3}, DType::F4, device)); }));
}

TEST_P(Buffers, ToVectorReadsAnyLayoutAfterPendingWrites) {
  const BufferView matrix = empty({2, 3}, DType::I32, device);
  copy(matrix, tensor(iota<int>(6), Shape{2, 3}), stream);
  EXPECT_EQ(matrix.to_vector<int>(), iota<int>(6));
  EXPECT_EQ(matrix.permuted({1, 0}).to_vector<int>(), (std::vector{0, 3, 1, 4, 2, 5}));
  EXPECT_EQ(matrix.strided({3}, {0}).to_vector<int>(), std::vector(3, 0));
  EXPECT_EQ(BufferView(matrix, 4, 8).typed(DType::I32).to_vector<int>(), (std::vector{1, 2}));
  EXPECT_EQ(empty({0, 3}, DType::I32, device).to_vector<int>(), std::vector<int>());

  const BufferView flags = empty({2, 3}, DType::Bool, device);
  copy(flags, matrix, stream);
  EXPECT_EQ(flags.to_vector<bool>(), (std::vector{false, true, true, true, true, true}));
}

TEST_P(Buffers, ToVectorRefusesOtherTypesAndReportsFailedWrites) {
  const BufferView numbers = empty({4}, DType::I32, device);
  const auto read_floats = [](const BufferView& view) {
    return [view] { static_cast<void>(view.to_vector<float>()); };
  };
  EXPECT_TRUE(throws(InvalidArgument, read_floats(numbers), {"to_vector", "i32", "f32"}));
  EXPECT_TRUE(throws(InvalidArgument, read_floats(allocate(4)), {"no dtype"}));
  fail_on(stream, {numbers});
  EXPECT_TRUE(throws(TaskFailed, read_floats(numbers.typed(DType::F32)), {"boom"}));
}

TEST_P(Buffers, ASpanGivesContiguousHostElementsInPlace) {
  const BufferView matrix = empty({2, 3}, DType::I32, cpu);
  copy(matrix, tensor(iota<int>(6), Shape{2, 3}), stream);
  const BufferView row = matrix.sliced(0, 1, 2);
  EXPECT_TRUE(std::ranges::equal(row.as_span<int>(), std::vector{3, 4, 5}));
  row.as_writable_span<int>().back() = 9;
  EXPECT_EQ(values_of<int>(matrix), (std::vector{0, 1, 2, 3, 4, 9}));
  EXPECT_TRUE(matrix.sliced(1, 0, 0).as_span<int>().empty());

  const auto span_of = [](const BufferView& view) {
    return [view] { static_cast<void>(view.as_writable_span<int>()); };
  };
  EXPECT_TRUE(throws(InvalidArgument, span_of(matrix.permuted({1, 0})), {"not contiguous"}));
  EXPECT_TRUE(throws(InvalidArgument, span_of(matrix.typed(DType::F32)), {"f32", "i32"}));
  EXPECT_TRUE(
      throws(InvalidArgument, span_of(BufferView(matrix, 1, 4).typed(DType::I32)), {"aligned"}));
  EXPECT_TRUE(throws(UsageViolation, span_of(Array::zeros({2}, DType::I32, Stream(cpu)))));
}

}  // namespace ferry::conformance
