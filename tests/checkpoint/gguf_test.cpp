// Files that the `gguf` package would not write. tests/cli/test_gguf.py has those that it does.

#include "support/checkpoint_files.hpp"
#include "support/gguf_files.hpp"

namespace ferry::testing {
namespace {

using enum ErrorCode;
using namespace gguf_files;

constexpr std::uint32_t f32 = 0;
constexpr std::uint32_t q8_0 = 8;

class Gguf : public ::testing::Test {
 protected:
  [[nodiscard]] Checkpoint open(const std::string& contents, const char* name = "m.gguf") const {
    return Checkpoint::open(folder.write(name, contents));
  }

  [[nodiscard]] auto refused(const std::string& contents,
                             std::initializer_list<std::string_view> words) const {
    return throws(BadFormat, [&] { static_cast<void>(open(contents)); }, words);
  }

  const TempFolder folder;
  const Stream stream{Device::cpu()};
};

TEST_F(Gguf, QuantisedTensorsLoadAsTheirBlocks) {
  const Bytes bytes = pattern(std::size_t{3} * 68);
  const Checkpoint checkpoint = open(gguf({}, {tensor("q", {64, 3}, q8_0, 0)}, bytes, 2));
  EXPECT_EQ(to_string(checkpoint.tensor("q")), R"(TensorInfo("q", Q8_0[3, 64], 204 bytes))");
  const Array array = checkpoint.load(stream, {.dtype = DType::F16}).at("q");
  EXPECT_EQ(array.dtype(), DType::U8);
  EXPECT_EQ(array.shape(), (Shape{3, 68}));
  EXPECT_EQ(read(array), bytes);

  const auto part = [&](Slice slice) {
    return checkpoint.load(stream, {.slices = {{"q", slice}}});
  };
  EXPECT_EQ(read(part({1, 32}).at("q")), read(array.view().sliced(1, 34, 68)));
  EXPECT_EQ(read(part({0, 1, 2}).at("q")), read(array.view().sliced(0, 1, 2)));
  EXPECT_TRUE(throws(Unsupported, [&] { part({1, 16}); }, {"block of 32"}));
  const BufferView floats = tensor_of(Device::cpu(), std::vector(204, 0.0F), Shape{3, 68});
  EXPECT_TRUE(throws(Unsupported, [&] { checkpoint.load_into("q", floats, stream); }, {"Q8_0"}));
}

TEST_F(Gguf, ACutAnywhereIsCalledTruncated) {
  const std::string whole =
      gguf({entry("k", 8, text("v"))}, {tensor("t", {2}, f32, 0)}, pattern(8));
  for (std::size_t size = 4; size < whole.size(); ++size) {
    EXPECT_TRUE(refused(whole.substr(0, size), {"truncated", "found " + std::to_string(size)}));
  }
  EXPECT_TRUE(
      refused(whole.substr(0, whole.size() - 1), {"expected " + std::to_string(whole.size())}));
}

TEST_F(Gguf, WhatIsUnknownIsNamed) {
  EXPECT_TRUE(refused(gguf({}, {}, {}, 1), {"version 1"}));
  EXPECT_TRUE(refused(gguf({}, {}, {}, 0x03000000), {"big-endian"}));
  EXPECT_TRUE(refused(gguf({entry("key", 13, "x")}, {}), {"unknown type 13"}));
  EXPECT_TRUE(refused("version https://git-lfs.github.com/spec/v1\n", {"m.gguf", "git lfs pull"}));
}

TEST_F(Gguf, ATensorOfAnUnknownTypeReachesToTheNext) {
  const std::string unknown = tensor("u", {5, 3}, 999, 0);
  const Checkpoint checkpoint = open(gguf({}, {unknown, tensor("t", {2}, f32, 64)}, pattern(72)));
  EXPECT_EQ(to_string(checkpoint.tensor("u")), R"(TensorInfo("u", type 999[3, 5], 64 bytes))");
  EXPECT_EQ(checkpoint.load(stream).at("u").shape(), Shape{64});
  EXPECT_TRUE(refused(gguf({}, {unknown}), {"truncated"}));
  EXPECT_TRUE(refused(gguf({}, {unknown, tensor("t", {2}, f32, 0)}, pattern(8)), {"overlaps"}));
}

TEST_F(Gguf, MetadataKeepsItsTypes) {
  const std::string shorts = number(3, 4) + number(2, 8) + number(0xFFFF, 2) + number(7, 2);
  const Checkpoint checkpoint = open(
      gguf({entry("a", 0, number(7, 1)), entry("b", 8, text("7")), entry("c", 9, shorts)}, {}));
  const Checkpoint::TypedMetadata expected{{"a", {std::uint8_t{7}}},
                                           {"b", {std::string("7")}},
                                           {"c", {std::vector<std::int16_t>{-1, 7}}}};
  EXPECT_EQ(checkpoint.typed_metadata(), expected);
  EXPECT_EQ(checkpoint.metadata().at("c"), "[-1,7]");
}

TEST_F(Gguf, TensorsMustFitTheFileAndEachOther) {
  const Bytes data = pattern(128);
  const std::string first = tensor("a", {16}, f32, 0);
  EXPECT_TRUE(refused(gguf({}, {first, tensor("b", {1}, f32, 32)}, data), {"overlaps"}));
  EXPECT_TRUE(refused(gguf({}, {first, tensor("a", {1}, f32, 64)}, data), {"twice"}));
  EXPECT_TRUE(refused(gguf({}, {tensor("t", {1}, f32, 4)}, data), {"not aligned"}));
  EXPECT_TRUE(refused(gguf({}, {tensor("t", {33}, q8_0, 0)}, data), {"blocks of 32"}));
  EXPECT_TRUE(refused(gguf({}, {tensor("t", {8}, f32, ~31ULL)}, data), {"fit in no file"}));
  EXPECT_TRUE(refused(gguf({}, {tensor("t", {~0ULL}, f32, 0)}, data), {"too large"}));
  EXPECT_TRUE(refused(gguf({}, {tensor("t", {1ULL << 40U, 1ULL << 40U}, f32, 0)}), {"\"t\""}));
  EXPECT_TRUE(refused(gguf({}, {tensor("t", std::vector<std::uint64_t>(65, 1), f32, 0)}), {"64"}));
  EXPECT_TRUE(refused(gguf({entry("general.alignment", 4, number(0, 4))}, {}), {"alignment"}));
}

TEST_F(Gguf, NoCountIsTrusted) {
  const std::string huge = number(1ULL << 62U, 8);
  EXPECT_TRUE(refused("GGUF" + number(3, 4) + huge + number(0, 8), {"limit"}));
  EXPECT_TRUE(refused("GGUF" + number(3, 4) + number(0, 8) + huge, {"limit"}));
  EXPECT_TRUE(refused(gguf({entry("key", 8, huge)}, {}), {"limit"}));
  EXPECT_TRUE(refused(gguf({entry("key", 9, number(12, 4) + huge)}, {}), {"limit"}));
  std::string nested;
  for (int depth = 0; depth < 100; ++depth) nested += number(9, 4) + number(1, 8);
  EXPECT_TRUE(refused(gguf({entry("key", 9, nested)}, {}), {"limit of 64"}));
}

TEST_F(Gguf, PartsMustBelongTogether) {
  const auto part = [](unsigned index, const char* name) {
    return gguf({entry("split.no", 2, number(index, 2)), entry("split.count", 2, number(2, 2)),
                 entry("split.tensors.count", 5, number(2, 4))},
                {tensor(name, {1}, f32, 0)}, pattern(4, index));
  };
  const auto opening = [&] { static_cast<void>(Checkpoint::open(folder.path())); };
  folder.write("m-00002-of-00002.gguf", part(1, "b"));
  EXPECT_TRUE(throws(Io, opening, {"m-00001-of-00002.gguf", "missing"}));
  folder.write("m-00001-of-00002.gguf", part(1, "a"));
  EXPECT_TRUE(throws(BadFormat, opening, {"m-00001-of-00002.gguf", "split.no"}));
  folder.write("m-00001-of-00002.gguf", part(0, "a"));
  EXPECT_EQ(read(Checkpoint::open(folder.path()).load(stream).at("b")), pattern(4, 1));
  EXPECT_TRUE(refused(part(0, "a"), {"NAME-00001-of-00003.gguf"}));

  const auto endless =
      folder.write("x-00001-of-4000000000.gguf",
                   gguf({entry("split.count", 4, number(4'000'000'000, 4))}, {}, {}));
  EXPECT_TRUE(throws(BadFormat, [&] { static_cast<void>(Checkpoint::open(endless)); },
                     {"the limit is 65535"}));
}

}  // namespace
}  // namespace ferry::testing
