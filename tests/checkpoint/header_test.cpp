#include "support/checkpoint_files.hpp"

namespace ferry::testing {
namespace {

using namespace std::string_literals;

class Headers : public ::testing::Test {
 protected:
  [[nodiscard]] Checkpoint open(const std::string& contents) const {
    return Checkpoint::open(folder.write("model.safetensors", contents));
  }

  [[nodiscard]] ::testing::AssertionResult refused(
      const std::string& contents, std::initializer_list<std::string_view> words) const {
    const auto attempt = [&] { static_cast<void>(open(contents)); };
    const auto named = throws(ErrorCode::BadFormat, attempt, {folder.path().native()});
    return named ? throws(ErrorCode::BadFormat, attempt, words) : named;
  }

  /// A file whose one tensor, "t", has these fields and `size` bytes.
  static std::string one(const std::string& fields, std::size_t size = 4) {
    return safetensors_file(R"({"t":{)" + fields + "}}", std::string(size, 'x'));
  }

  static std::string bytes_at(const std::string& name, int begin, int end) {
    return '"' + name + R"(":{"dtype":"U8","shape":[)" + std::to_string(end - begin) +
           R"(],"data_offsets":[)" + std::to_string(begin) + ',' + std::to_string(end) + "]}";
  }

  const TempFolder folder;
};

TEST_F(Headers, EntriesComeInAnyOrderWithAnyNames) {
  const std::string header = R"( {"\u00e9\"\n":{"data_offsets":[1,5],"future":[{"shape":null}],)"
                             R"("shape":[],"dtype":"F32"},"__metadata__":{"format":"pt","":"x"},)" +
                             bytes_at("", 0, 1) + ',' + bytes_at("none", 1, 1) + "}   ";
  const Checkpoint checkpoint = open(safetensors_file(header, "12345"));
  ASSERT_EQ(checkpoint.tensors().size(), 3);
  const TensorInfo& last = checkpoint.tensors().back();
  EXPECT_EQ(last.name, "é\"\n");
  EXPECT_EQ(last.dtype, DType::F32);
  EXPECT_EQ(last.dtype_name, "F32");
  EXPECT_EQ(last.shape, Shape());
  EXPECT_EQ(last.nbytes, 4);
  EXPECT_EQ(last.offset, 8 + header.size() + 1);
  EXPECT_EQ(to_string(last), "TensorInfo(\"é\"\\x0a\", F32[], 4 bytes)");
  EXPECT_EQ(checkpoint.metadata(), (Checkpoint::Metadata{{"format", "pt"}, {"", "x"}}));
}

TEST_F(Headers, AFileWithNoTensorIsValid) {
  for (const char* header : {"{}", R"({"__metadata__":null})"}) {
    EXPECT_TRUE(open(safetensors_file(header, "")).load(Stream(Device::cpu())).empty());
  }
}

TEST_F(Headers, ALengthThatLooksLikeAnotherFormatIsStillALength) {
  for (const std::size_t length : {0x8B1FU, 0x0280U, 0x120708U, unsigned{'<'}, unsigned{'{'}}) {
    EXPECT_TRUE(open(safetensors_file("{}" + std::string(length - 2, ' '), "")).tensors().empty());
  }
}

TEST_F(Headers, ACutAnywhereIsCalledTruncated) {
  const std::string whole = safetensors_file(numbered_tensors(2, 3));
  for (std::size_t size = 1; size < whole.size(); ++size) {
    EXPECT_TRUE(refused(whole.substr(0, size), {"truncated", "found " + std::to_string(size)}))
        << size;
  }
  EXPECT_TRUE(
      refused(whole.substr(0, whole.size() - 1), {"expected " + std::to_string(whole.size())}));
}

TEST_F(Headers, OtherFilesAreToldWhatTheyAre) {
  EXPECT_TRUE(refused("", {"empty"}));
  EXPECT_TRUE(refused(std::string(9000, '\0'), {"zeros"}));
  EXPECT_TRUE(refused("version https://git-lfs.github.com/spec/v1\n", {"Git LFS", "git lfs pull"}));
  EXPECT_TRUE(refused("\xEF\xBB\xBF\r\n<!DOCTYPE html><html>", {"HTML", "download failed"}));
  EXPECT_TRUE(refused(R"({"error":{"message":"denied"}})", {"JSON", "download failed"}));
  EXPECT_TRUE(refused(R"({"data":{"error":1}})", {"JSON"}));  // Its ninth byte is a brace.
  EXPECT_TRUE(refused("PK\x03\x04\0\0\x08\x08\0\0"s, {"zip", "truncated"}));
  EXPECT_TRUE(
      refused("\x80\x02\x8a\nl\xfc\x9c"
              "F\xf9 j",
              {"pickle"}));
  EXPECT_TRUE(refused("\x1f\x8b\x08\0\0\0\0\0\0\x03"s, {"gzip"}));
  EXPECT_TRUE(refused("\x93NUMPY\x01\0v\0{"s, {"truncated"}));
  EXPECT_TRUE(refused("\x89HDF\r\n\x1a\n\0\0"s, {"HDF5"}));
  EXPECT_TRUE(refused("\x08\x07\x12\x07pytorch", {"ONNX"}));
  EXPECT_TRUE(refused("```json\n{}", {"not a safetensors file", "```json"}));
  EXPECT_TRUE(refused("Entry not found\x1b", {"not a safetensors file", "Entry not found\\x1b"}));
  EXPECT_TRUE(refused("\0\0\0\0\0\0\0\x02{}"s, {"big-endian"}));
}

TEST_F(Headers, TensorsMustAccountForEveryByte) {
  const auto two = [](int begin, int end, const char* data) {
    return safetensors_file('{' + bytes_at("a", 0, 2) + ',' + bytes_at("b", begin, end) + '}',
                            data);
  };
  EXPECT_TRUE(refused(two(1, 3, "123"), {"\"b\"", "overlaps", "\"a\""}));
  EXPECT_TRUE(refused(two(3, 4, "1234"), {"hole of 1 bytes", "\"b\""}));
  EXPECT_TRUE(refused(two(2, 3, "12345"), {"2 bytes follow"}));
  EXPECT_TRUE(refused(
      safetensors_file('{' + bytes_at("a", 0, 1) + ',' + bytes_at("\\u0061", 1, 2) + '}', "12"),
      {"\"a\"", "twice"}));
  EXPECT_TRUE(
      refused(safetensors_file('{' + bytes_at("a", 0, 1) + ',' + bytes_at("a", 0, 1) + '}', "1"),
              {"\"a\"", "twice"}));
  EXPECT_TRUE(refused(safetensors_file(R"({"__metadata__":{},"__metadata__":null})", ""),
                      {"__metadata__", "twice"}));
}

TEST_F(Headers, EachFieldIsChecked) {
  const std::string dtype = R"("dtype":"F32",)";
  const std::string offsets = R"("data_offsets":[0,4])";
  const auto shaped = [&](const std::string& shape) {
    return one(dtype + R"("shape":)" + shape + ',' + offsets);
  };
  EXPECT_TRUE(refused(shaped("[2]"), {"\"t\"", "takes 8 bytes", "hold 4"}));
  EXPECT_TRUE(refused(shaped("[-1]"), {"-1"}));
  EXPECT_TRUE(refused(shaped("[1.0]"), {"1.0"}));
  EXPECT_TRUE(refused(shaped("[[1]]"), {"a list"}));
  EXPECT_TRUE(refused(shaped("1"), {"must be a list"}));
  EXPECT_TRUE(refused(shaped("[18446744073709551615]"), {"18446744073709551615"}));
  EXPECT_TRUE(refused(shaped("[4294967296,4294967296]"), {"overflows"}));
  EXPECT_TRUE(refused(shaped(R"([1],"shape":[1])"), {"shape appears twice"}));
  EXPECT_TRUE(refused(one(dtype + offsets), {"no shape"}));
  EXPECT_TRUE(refused(one(R"("dtype":"F33","shape":[1],)" + offsets), {"unknown dtype", "F33"}));
  EXPECT_TRUE(refused(one(R"("dtype":"F4","shape":[7],)" + offsets), {"does not end on a byte"}));
  EXPECT_TRUE(refused(one(dtype + R"("shape":[1],"data_offsets":[4,0])"), {"[4, 0]"}));
  EXPECT_TRUE(refused(one(dtype + R"("shape":[1],"data_offsets":[0])"), {"[0]"}));
  EXPECT_TRUE(refused(safetensors_file(R"({"t":null})", ""), {"must be an object"}));
  EXPECT_TRUE(refused(safetensors_file(R"({"__metadata__":{"n":1}})", ""), {"\"n\"", "string"}));
}

TEST_F(Headers, BrokenJsonIsRefused) {
  for (const std::string& header : {"{"s, "{}x"s, "{}\0{"s, "{\"\xff\":1}"s, R"({"\ud800":1})"s}) {
    EXPECT_TRUE(refused(safetensors_file(header, ""), {"not valid JSON"})) << printable(header);
  }
}

TEST_F(Headers, TheStatedLimitsHold) {
  std::string ones = "1";
  for (int i = 1; i < 64; ++i) ones += ",1";
  const std::string fields = R"("dtype":"F32","data_offsets":[0,4],"shape":[)" + ones;
  EXPECT_EQ(open(one(fields + ']')).tensors()[0].shape.rank(), 64);
  EXPECT_TRUE(refused(one(fields + ",1]"), {"64"}));
  EXPECT_TRUE(refused(one(R"("deep":)" + std::string(100000, '[')), {"deeper", "64"}));
  EXPECT_TRUE(refused("\x01\xe1\xf5\x05\0\0\0\0{}"s, {"100000001", "limit"}));
}

}  // namespace
}  // namespace ferry::testing
