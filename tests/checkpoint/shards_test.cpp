#include <gmock/gmock.h>
#include <sys/resource.h>

#include "support/checkpoint_files.hpp"

namespace ferry::testing {
namespace {

namespace fs = std::filesystem;
using enum ErrorCode;

constexpr const char* index_name = "model.safetensors.index.json";
constexpr const char* three_shards =
    R"("0": "a.safetensors", "1": "b.safetensors", "2": "c.safetensors")";

class Shards : public ::testing::Test {
 protected:
  Shards() {
    for (unsigned i = 0; i < 3; ++i) write_shard(std::string(1, "abc"[i]) + ".safetensors", {i});
    write_index(three_shards);
  }

  void write_shard(const std::string& name, std::initializer_list<unsigned> numbers) const {
    std::vector<StoredTensor> tensors;
    for (const unsigned i : numbers)
      tensors.push_back({std::to_string(i), "U8", {9}, pattern(9, i)});
    folder.write(name, safetensors_file(tensors));
  }

  void write_index(const std::string& entries) const {
    folder.write(index_name,
                 R"({"metadata": {"total_size": 27}, "weight_map": {)" + entries + "}}");
  }

  void expect_whole(const fs::path& path, std::size_t count = 3) const {
    const Checkpoint::Arrays arrays = Checkpoint::open(path).load(stream);
    ASSERT_EQ(arrays.size(), count);
    for (unsigned i = 0; i < count; ++i)
      ASSERT_EQ(read(arrays.at(std::to_string(i))), pattern(9, i));
  }

  [[nodiscard]] auto refused(ErrorCode code, std::initializer_list<std::string_view> words) const {
    return throws(code, [this] { static_cast<void>(Checkpoint::open(folder.path())); }, words);
  }

  const TempFolder folder;
  const Stream stream{Device::cpu()};
};

TEST_F(Shards, TheIndexRulesOverTheFilesBesideIt) {
  expect_whole(folder.path() / "model.safetensors");
  write_shard("model.safetensors", {7});
  folder.write("pytorch_model.bin.index.json", "{}");
  expect_whole(folder.path());
  expect_whole(folder.path() / index_name);
  const Checkpoint checkpoint = Checkpoint::open(folder.path());
  EXPECT_THAT(checkpoint.warnings(), ::testing::ElementsAre(::testing::AllOf(
                                         ::testing::HasSubstr(index_name),
                                         ::testing::HasSubstr("\"model.safetensors\""))));
  EXPECT_TRUE(Checkpoint::open(folder.path() / index_name).warnings().empty());
  EXPECT_EQ(checkpoint.files().at(checkpoint.tensor("1").file).filename(), "b.safetensors");
}

TEST_F(Shards, AnIndexFromAnEditorReadsTheSame) {
  folder.write(index_name,
               "\xEF\xBB\xBF\r\n{\r\n\t\"weight_map\" : {\"2\": \"./c.safetensors\",\r\n"
               R"("0": "a.safetensors", "1": "b.safetensors"}, "other": [{"weight_map": 1.5}]})"
               "\r\n");
  expect_whole(folder.path());
}

TEST_F(Shards, TheHuggingFaceCacheLoadsThroughItsLinks) {
  const fs::path snapshot = folder.path() / "snapshots/77aa";
  fs::create_directories(snapshot);
  fs::create_directories(folder.path() / "snapshots/11bb");
  fs::create_directories(folder.path() / "blobs");
  int hash = 0;
  for (const char* name : {"a.safetensors", "b.safetensors", "c.safetensors", index_name}) {
    const std::string blob = "blobs/" + std::to_string(++hash);
    fs::rename(folder.path() / name, folder.path() / blob);
    fs::create_symlink("../../" + blob, snapshot / name);
  }
  expect_whole(snapshot);
  expect_whole(snapshot / index_name);
  EXPECT_TRUE(refused(BadFormat, {"11bb", "77aa"}));
  folder.write("refs/main", "77aa");
  expect_whole(folder.path());
  fs::remove(folder.path() / "blobs/2");
  EXPECT_TRUE(refused(Io, {"b.safetensors", "dangling link"}));
}

TEST_F(Shards, ABadShardIsNamedBeforeAnythingIsAllocated) {
  const fs::path shard = folder.path() / "b.safetensors";
  const std::size_t size = fs::file_size(shard);
  fs::resize_file(shard, size - 1);
  EXPECT_TRUE(refused(BadFormat, {"b.safetensors", "truncated", "expected " + std::to_string(size),
                                  "found " + std::to_string(size - 1)}));
  fs::resize_file(shard, 20);
  EXPECT_TRUE(refused(BadFormat, {"b.safetensors", "truncated inside the header"}));
  folder.write("b.safetensors", "version https://git-lfs.github.com/spec/v1\n");
  EXPECT_TRUE(refused(BadFormat, {"b.safetensors", "git lfs pull"}));
  fs::remove(shard);
  EXPECT_TRUE(refused(Io, {"b.safetensors", "missing"}));
}

TEST_F(Shards, EveryMissingShardIsNamed) {
  fs::remove(folder.path() / "a.safetensors");
  fs::remove(folder.path() / "c.safetensors");
  EXPECT_TRUE(refused(Io, {"2 of 3 shards are missing", "a.safetensors", "c.safetensors"}));
}

TEST_F(Shards, AListedTensorThatIsAbsentFailsOnlyWhatNeedsIt) {
  write_index(std::string(three_shards) + R"(, "ghost": "c.safetensors")");
  const Checkpoint checkpoint = Checkpoint::open(folder.path());
  EXPECT_FALSE(checkpoint.contains("ghost"));
  EXPECT_EQ(checkpoint.tensors({}).size(), 3);
  EXPECT_EQ(read(checkpoint.load(stream, {.names = {{"2"}}}).at("2")), pattern(9, 2));
  for (const LoadOptions& options : {LoadOptions(), LoadOptions{.names = {{"ghost"}}}}) {
    EXPECT_TRUE(throws(BadFormat, [&] { static_cast<void>(checkpoint.load(stream, options)); },
                       {"\"ghost\"", "c.safetensors", index_name}));
  }
}

TEST_F(Shards, ACopyInAnotherShardIsNeverRead) {
  folder.write("a.safetensors", safetensors_file({{"0", "U8", {9}, pattern(9, 0)},
                                                  {"2", "U8", {9}, pattern(9, 7)}}));
  expect_whole(folder.path());
  EXPECT_TRUE(Checkpoint::open(folder.path()).warnings().empty());
  write_shard("c.safetensors", {});
  EXPECT_FALSE(Checkpoint::open(folder.path()).contains("2"));
}

TEST_F(Shards, AnUnlistedTensorIsOfferedWithAWarningUnlessThereAreTwo) {
  write_shard("c.safetensors", {2, 3});
  expect_whole(folder.path(), 4);
  EXPECT_THAT(
      Checkpoint::open(folder.path()).warnings(),
      ::testing::ElementsAre(::testing::HasSubstr("c.safetensors: the index does not list \"3\"")));
  write_shard("a.safetensors", {0, 3});
  EXPECT_TRUE(refused(BadFormat, {"\"3\"", "twice", "a.safetensors", "c.safetensors"}));
}

TEST_F(Shards, NumbersThatOnlyPythonWritesAreTaken) {
  write_shard("NaN.safetensors", {3});
  folder.write(index_name,
               R"({"metadata": {"a\"": NaN, "b": [Infinity, -Infinity]}, "weight_map": {)" +
                   std::string(three_shards) + R"(, "3": "NaN.safetensors"}})");
  expect_whole(folder.path(), 4);
}

TEST_F(Shards, AVariantHasItsOwnIndex) {
  write_shard("model.fp16-00001-of-00001.safetensors", {0});
  const std::string index = R"({"weight_map": {"0": "model.fp16-00001-of-00001.safetensors"}})";
  for (const char* name : {"model.safetensors.index.fp16.json", "m.safetensors.v.index.json"}) {
    folder.write(name, index);
  }
  expect_whole(folder.path());
  for (const char* variant : {"fp16", "v"}) {
    EXPECT_EQ(Checkpoint::open(folder.path(), {.variant = variant}).tensors().size(), 1);
  }
}

TEST_F(Shards, AShardOutsideTheFolderIsRefused) {
  const std::string inside = folder.path() / "a.safetensors";
  for (const std::string name :
       {inside.c_str(), "../a.safetensors", "x/../../a", "", "a\\u0000b"}) {
    write_index(R"("0": ")" + name + '"');
    EXPECT_TRUE(refused(BadFormat, {"within the index's folder"})) << name;
  }
}

TEST_F(Shards, ABrokenIndexIsToldWhy) {
  const auto says = [&](const std::string& json, std::string_view words) {
    folder.write(index_name, json);
    return refused(BadFormat, {index_name, words});
  };
  EXPECT_TRUE(says(R"({"weight_map": {"0": "a.saf)", "truncated"));
  EXPECT_TRUE(says(R"({"weight_map": {}})", "empty"));
  EXPECT_TRUE(says(R"({"weight_map": []})", "must be an object"));
  EXPECT_TRUE(says(R"({"weight_map": {"0": {}}})", "must be a file's name"));
  EXPECT_TRUE(says(R"({"weight_map": {"0": 1}})", "must be a file's name"));
  EXPECT_TRUE(says(R"({"weight_map": {"0": "a", "0": "b"}})", "twice"));
  EXPECT_TRUE(says(R"({"weight_map": {}, "weight_map": {}})", "twice"));
  EXPECT_TRUE(says(R"({"error": "gated"})", "download failed"));
  EXPECT_TRUE(says(R"({"a": )" + std::string(100'000, '['), "limit of 64"));
  EXPECT_TRUE(says(std::string("\xFF\xFE{\0", 4), "UTF-8"));
  folder.write(index_name, '{' + std::string(5000, ' '));
  fs::resize_file(folder.path() / index_name, 100'000'001);
  EXPECT_TRUE(refused(BadFormat, {"limit of 100000000"}));
}

TEST_F(Shards, TwoThousandLoadUnderALimitOf256OpenFiles) {
  std::string entries = three_shards;
  for (unsigned i = 3; i < 2000; ++i) {
    write_shard("part" + std::to_string(i), {i});
    entries += ",\"" + std::to_string(i) + R"(":"part)" + std::to_string(i) + '"';
  }
  write_index(entries);
  rlimit before{};
  ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &before), 0);
  const rlimit low{256, before.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &low), 0);
  expect_whole(folder.path(), 2000);

  // A shard that could not be kept open must not be confused with a file that has replaced it.
  const Checkpoint checkpoint = Checkpoint::open(folder.path());
  write_shard("new", {999});
  fs::rename(folder.path() / "new", folder.path() / "part999");
  EXPECT_TRUE(fails(checkpoint.load_into("999", allocate(Device::cpu(), 9), stream), Io,
                    {"part999", "replaced"}));
  setrlimit(RLIMIT_NOFILE, &before);
}

}  // namespace
}  // namespace ferry::testing
