#include "conformance/fixture.hpp"

namespace ferry::conformance {

using Indices = std::vector<std::int64_t>;

TEST_P(Indexed, GatherPicksRowsWithIndicesFromAnywhere) {
  const std::vector<int> expected{6, 7, 0, 1, 6, 7, 2, 3};
  for (const Device& home : {cpu, device}) {
    const BufferView table = tensor_of(home, iota<int>(8), Shape{4, 2});
    for (const BufferView& indices :
         {tensor(Indices{3, 0, 3, 1}), tensor_of(cpu, Bytes{3, 0, 3, 1}),
          tensor(std::vector{1, 3, 0, 3}).sliced(0, {}, {}, -1)}) {
      const BufferView rows = tensor(std::vector(8, -1), Shape{4, 2});
      gather(rows, table, indices, stream);
      EXPECT_EQ(values_of<int>(rows), expected) << indices;
    }
  }
}

TEST_P(Indexed, RowsMayChangeLayoutAndDtype) {
  const BufferView columns = tensor(iota<int>(12), Shape{3, 4}).permuted({1, 0});
  const BufferView picked = tensor_of(cpu, std::vector(9, 0.0), Shape{3, 3});
  gather(picked, columns, {3, 0, 1}, stream);
  EXPECT_EQ(values_of<double>(picked), (std::vector<double>{3, 7, 11, 0, 4, 8, 1, 5, 9}));
  scatter(columns, picked.sliced(1, {}, {}, -1), {0, 3, 2}, stream);
  EXPECT_EQ(values_of<int>(columns), (std::vector{11, 7, 3, 1, 5, 9, 9, 5, 1, 8, 4, 0}));
}

TEST_P(Indexed, RowsMayLieAlongAnyAxis) {
  const BufferView pool = tensor(iota<int>(12), Shape{2, 3, 2});
  const BufferView blocks = tensor_of(cpu, std::vector(8, 0), Shape{2, 2, 2});
  gather(blocks, pool, {2, 0}, stream, 1);
  EXPECT_EQ(values_of<int>(blocks), (std::vector{4, 5, 0, 1, 10, 11, 6, 7}));
  scatter(pool, blocks, tensor(Indices{1, 2}), stream, -2);
  EXPECT_EQ(values_of<int>(pool), (std::vector{0, 1, 4, 5, 0, 1, 6, 7, 10, 11, 6, 7}));
  gather(blocks, blocks, {1, 1}, stream, 2);
  EXPECT_EQ(values_of<int>(blocks), (std::vector{5, 5, 1, 1, 11, 11, 7, 7}));

  const BufferView packed = BufferView(buffer_of({1, 2, 3, 4})).typed(DType::F4).shaped({2, 2, 2});
  scatter(packed, packed, {1, 0}, stream, 1);
  EXPECT_EQ(read(packed), (Bytes{2, 1, 4, 3}));

  EXPECT_TRUE(throws(OutOfRange, [&] { gather(blocks, pool, {0, 1}, stream, 3); }, {"no axis 3"}));
  EXPECT_TRUE(throws(OutOfRange, [&] { gather(blocks, pool, {0, 3}, stream, 1); }, {"3 rows"}));
  EXPECT_TRUE(
      throws(InvalidArgument, [&] { gather(blocks, pool, {0, 1}, stream, 2); }, {"axis 2"}));
}

TEST_P(Indexed, TheLastOfDuplicateScatterIndicesWins) {
  for (const std::size_t rows : {5U, 100000U}) {
    const BufferView target = tensor(std::vector(rows, 0));
    scatter(target, tensor(std::vector{1, 2, 3, 4, 5}), tensor(Indices{4, 1, 4, 1, 4}), stream);
    EXPECT_EQ(values_of<int>(target.sliced(0, 0, 5)), (std::vector{0, 4, 0, 0, 5}));
  }
}

TEST_P(Indexed, ManyRowsSpanSeveralStagingSlots) {
  constexpr std::int64_t rows = 701;
  constexpr std::int64_t width = 8200;
  const Bytes bytes = pattern(rows * width);
  Indices shuffle;
  for (std::int64_t i = 0; i < rows; ++i) shuffle.push_back(i * 97 % rows);
  const BufferView on_device = tensor(Bytes(bytes.size()), Shape{rows, width});
  const BufferView back = tensor_of(cpu, Bytes(bytes.size()), Shape{rows, width});
  scatter(on_device, tensor_of(cpu, bytes, Shape{rows, width}), shuffle, stream);
  gather(back, on_device, shuffle, stream);
  EXPECT_TRUE(
      same_bytes(read(on_device.sliced(0, 97, 98)), Bytes(&bytes[width], &bytes[2 * width])));
  EXPECT_TRUE(same_bytes(read(back), bytes));
}

TEST_P(Indexed, APermutationInPlaceReadsItsSourceFirst) {
  const BufferView rows = tensor(iota<int>(8), Shape{4, 2});
  gather(rows, rows, {1, 3, 0, 2}, stream);
  EXPECT_EQ(values_of<int>(rows), (std::vector{2, 3, 6, 7, 0, 1, 4, 5}));
  scatter(rows, rows, {1, 3, 0, 2}, stream);
  EXPECT_EQ(values_of<int>(rows), iota<int>(8));
}

TEST_P(Indexed, PackedRowsMoveAsBytes) {
  const BufferView table =
      BufferView(buffer_of({1, 2, 3, 4, 5, 6})).typed(DType::F4).shaped({3, 4});
  const BufferView rows = BufferView(allocate(4)).typed(DType::F4).shaped({2, 4});
  gather(rows, table, {2, 0}, stream);
  EXPECT_EQ(read(rows), (Bytes{5, 6, 1, 2}));
}

TEST_P(Indexed, IndicesAreReadInStreamOrder) {
  const BufferView table = tensor(std::vector{10, 11, 12});
  const BufferView result = tensor(std::vector{0});
  const BufferView indices = tensor_of(cpu, Indices{0});
  const Gate gate(other);
  fill(indices, 2, other);
  gather(result, table, indices, stream);
  fill(indices, 1, other);
  gate.open();
  EXPECT_EQ(values_of<int>(result), std::vector{12});

  // The gather sees an earlier task's write to the indices, even if the task did not declare it.
  const auto undeclared = indices.as_writable_bytes();
  const Gate second(stream);
  stream.submit([undeclared] { undeclared[0] = std::byte{0}; });
  gather(result, table, indices, stream);
  second.open();
  EXPECT_EQ(values_of<int>(result), std::vector{10});
}

TEST_P(Indexed, AnIndexOutOfRangeIsThrownIfItCanBeRead) {
  const BufferView table = tensor(iota<int>(3));
  const BufferView two = tensor(iota<int>(2));
  const Gate gate(stream);
  EXPECT_TRUE(
      throws(OutOfRange, [&] { gather(two, table, {0, 3}, stream); }, {"index 3", "3 rows"}));
  EXPECT_TRUE(throws(OutOfRange, [&] { scatter(table, two, {-1, 0}, stream); }, {"index -1"}));
  const BufferView huge = tensor_of(cpu, std::vector<std::uint64_t>{0, UINT64_MAX});
  EXPECT_TRUE(throws(OutOfRange, [&] { gather(two, table, huge, stream); }, {"position 1"}));
}

TEST_P(Indexed, AnIndexOutOfRangeFailsTheEventOtherwise) {
  const BufferView table = tensor(iota<int>(3));
  const BufferView two = tensor(iota<int>(2));
  const BufferView indices = tensor(Indices{0, 0});
  const Gate gate(stream);
  fill(indices, 7, stream);
  const Event event = gather(two, table, indices, stream);
  gate.open();
  EXPECT_TRUE(fails(event, OutOfRange, {"gather", "index 7"}));
  EXPECT_TRUE(throws(OutOfRange, [&] { read(two); }));
}

TEST_P(Indexed, ShapesAndIndexTypesAreChecked) {
  const BufferView table = tensor(iota<int>(6), Shape{3, 2});
  const BufferView row = table.sliced(0, 0, 1);
  const auto refused = [](const std::function<void()>& call) {
    return throws(InvalidArgument, call);
  };
  EXPECT_TRUE(refused([&] { gather(row, table, {0, 1}, stream); }));
  EXPECT_TRUE(refused([&] { scatter(table, tensor(iota<int>(3), Shape{1, 3}), {0}, stream); }));
  EXPECT_TRUE(refused([&] { gather(row, allocate(24), {0}, stream); }));
  EXPECT_TRUE(refused([&] { gather(row, tensor(iota<int>(1), Shape{}), {0}, stream); }));
  EXPECT_TRUE(refused([&] { gather(row, table, tensor(iota<float>(1)), stream); }));
  EXPECT_TRUE(refused([&] { gather(row, table, tensor(Indices{0}, Shape{1, 1}), stream); }));
}

}  // namespace ferry::conformance
