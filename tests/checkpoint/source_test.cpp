// Checkpoints in storage of the user's.

#include <atomic>
#include <latch>
#include <map>
#include <mutex>

#include "support/checkpoint_files.hpp"
#include "test_device/test_device.hpp"

namespace ferry::testing {
namespace {

/// Keeps a list of what it is asked for.
class RecordingSource final : public Source {
 public:
  using Ranges = std::vector<std::pair<std::uint64_t, std::size_t>>;

  explicit RecordingSource(std::string contents, SourceHints hints = {})
      : contents_(std::move(contents)), hints_(hints) {}

  [[nodiscard]] std::uint64_t size() const override { return contents_.size(); }
  [[nodiscard]] SourceHints hints() const override { return hints_; }
  void read(std::span<const ReadRequest> requests, const StopToken& /*stop*/) const override {
    for (const auto& [offset, bytes] : requests) {
      ASSERT_LE(offset + bytes.size(), size());
      if (before_read) before_read(offset, offset + bytes.size());
      contents_.copy(reinterpret_cast<char*>(bytes.data()), bytes.size(), offset);
      const std::lock_guard lock(mutex_);
      asked_.emplace_back(offset, bytes.size());
    }
  }

  Ranges take_requests() {
    const std::lock_guard lock(mutex_);
    return std::exchange(asked_, {});
  }

  std::function<void(std::uint64_t begin, std::uint64_t end)> before_read;

 private:
  const std::string contents_;
  const SourceHints hints_;
  mutable std::mutex mutex_;
  mutable Ranges asked_;
};

class Sources : public ::testing::Test {
 protected:
  void open(const std::vector<StoredTensor>& tensors, SourceHints hints = {}) {
    source = std::make_shared<RecordingSource>(safetensors_file(tensors), hints);
    checkpoint = Checkpoint::open_source(source, "bucket/model");
    source->take_requests();
  }

  const Stream stream{Device::cpu()};
  std::shared_ptr<RecordingSource> source;
  std::optional<Checkpoint> checkpoint;
};

TEST_F(Sources, EveryHintModeAndDeviceGivesTheSameBytes) {
  for (const SourceHints& hints :
       {SourceHints{}, {.alignment = 1000, .request_size = 7001, .depth = 3, .largest_gap = 0}}) {
    open(numbered_tensors(3, 100'003), hints);
    for (const Device& device : {Device::cpu(), make_test_device(Abilities::Full).device}) {
      for (const ReadMode mode : {ReadMode::Direct, ReadMode::Mapped, ReadMode::ZeroCopy}) {
        const Stream on(device);
        const Checkpoint::Arrays arrays = checkpoint->load(on, {.read = mode});
        on.synchronize();
        for (unsigned i = 0; i < 3; ++i) {
          EXPECT_TRUE(same_bytes(read(arrays.at(std::to_string(i))), pattern(100'003, i)));
        }
      }
    }
    for (const auto& [offset, size] : source->take_requests()) {
      EXPECT_EQ(offset % hints.alignment, 0);
      EXPECT_TRUE(size % hints.alignment == 0 || offset + size == source->size());
      EXPECT_LT(size, hints.request_size + 2 * hints.alignment);
    }
  }
}

TEST_F(Sources, NearTensorsAreOneRequestAndFarOnesAreNot) {
  open(numbered_tensors(10, 1000), {.largest_gap = 1000});
  const auto arrays = checkpoint->load(stream, {.names = {{"0", "1", "3", "6"}}});
  stream.synchronize();
  auto asked = source->take_requests();
  std::ranges::sort(asked);
  const std::uint64_t start = checkpoint->tensor("0").offset;
  EXPECT_EQ(asked, (RecordingSource::Ranges{{start, 4000}, {start + 6000, 1000}}));
  EXPECT_EQ(read(arrays.at("3")), pattern(1000, 3));
}

TEST_F(Sources, ABadStretchFailsOnlyItsTensorThoughItWasAskedForWithOthers) {
  open(numbered_tensors(3, 1000));
  source->before_read = [bad = checkpoint->tensor("1").offset](auto begin, auto end) {
    if (begin <= bad && bad < end) throw std::runtime_error("connection reset");
  };
  const Checkpoint::Arrays arrays = checkpoint->load(stream);
  EXPECT_TRUE(fails(stream.record(), ErrorCode::Io, {"\"1\"", "bucket/model", "connection reset"}));
  EXPECT_EQ(read(arrays.at("0")), pattern(1000, 0));
  EXPECT_EQ(read(arrays.at("2")), pattern(1000, 2));
}

TEST_F(Sources, TheRestOfATensorThatHasFailedIsNotRead) {
  open(numbered_tensors(1, 100'000), {.request_size = 1000, .depth = 1});
  int calls = 0;
  source->before_read = [&](auto, auto) {
    ++calls;
    throw Error(ErrorCode::Cancelled, "given up");
  };
  std::ignore = checkpoint->load(stream);
  EXPECT_TRUE(fails(stream.record(), ErrorCode::Cancelled, {"bucket/model", "given up"}));
  EXPECT_EQ(calls, 1);
}

TEST_F(Sources, OneThatHasTimedOutIsAskedForNothingMoreByThatLoad) {
  open(numbered_tensors(10, 1000), {.request_size = 3000, .depth = 1});
  int calls = 0;
  source->before_read = [&](auto, auto) {
    if (++calls == 1) throw Error(ErrorCode::Io, "no answer", ETIMEDOUT);
  };
  const Checkpoint::Arrays arrays = checkpoint->load(stream);
  EXPECT_TRUE(fails(stream.record(), ErrorCode::Io, {"no answer"}));
  EXPECT_THROW(read(arrays.at("9")), Error);
  EXPECT_EQ(calls, 1);
  EXPECT_EQ(read(checkpoint->load(Stream(Device::cpu())).at("9")), pattern(1000, 9));
}

TEST_F(Sources, InterleavedDestinationsAreStillReadAtTheSourcesDepth) {
  constexpr int depth = 5;
  open(numbered_tensors(2, 64'000), {.request_size = 1000, .depth = depth});
  std::latch all_in_flight(depth);
  std::atomic<int> started = 0;
  source->before_read = [&](auto, auto) {
    if (started++ < depth) all_in_flight.arrive_and_wait();
  };
  const BufferView both = tensor_of(Device::cpu(), Bytes(128'000));
  const auto every_other = [&](std::int64_t first) { return both.sliced(0, first, {}, 2); };
  checkpoint->load_into({{"0", every_other(0)}, {"1", every_other(1)}}, stream).synchronize();
  EXPECT_TRUE(same_bytes(read(every_other(0)), pattern(64'000, 0)));
  EXPECT_TRUE(same_bytes(read(every_other(1)), pattern(64'000, 1)));
}

TEST_F(Sources, OfDestinationsThatOverlapTheLastWins) {
  open(numbered_tensors(3, 1000));
  const BufferView memory = tensor_of(Device::cpu(), Bytes(2000));
  const auto from = [&](std::int64_t start) { return memory.sliced(0, start, start + 1000); };
  checkpoint->load_into({{"2", from(0)}, {"1", from(1000)}, {"0", from(500)}}, stream);
  EXPECT_EQ(read(from(500)), pattern(1000, 0));
}

TEST_F(Sources, ThePartsOfAFusedTensorAreReadInOnePass) {
  const Bytes fused = pattern(6 * KiB);
  open({{"qkv", "U8", {64, 96}, fused}});
  std::vector<TensorPart> parts;
  for (const std::int64_t start : {64, 0, 32}) {
    parts.push_back({"qkv",
                     {{.axis = 1, .start = start, .stop = start + 32}},
                     tensor_of(Device::cpu(), Bytes(2 * KiB), Shape{64, 32})});
  }
  checkpoint->load_into(parts, stream).synchronize();
  EXPECT_EQ(source->take_requests(),
            (RecordingSource::Ranges{{checkpoint->tensor("qkv").offset, fused.size()}}));
  const BufferView whole = tensor_of(Device::cpu(), fused, Shape{64, 96});
  for (const auto& [name, region, view] : parts) {
    EXPECT_EQ(read(view), read(whole.sliced(1, region[0].start, region[0].stop)));
  }
  EXPECT_TRUE(throws(ErrorCode::InvalidArgument,
                     [&] { checkpoint->load_into(parts, stream, {.slices = {{"qkv", {}}}}); }));
}

TEST_F(Sources, WideGapsAreLeftUnread) {
  open({{"x", "U8", {4, 10'000}, pattern(40'000)}});
  checkpoint->load(stream, {.slices = {{"x", {.axis = 1, .stop = 10}}}}).at("x").eval();
  EXPECT_EQ(source->take_requests().size(), 4);
  EXPECT_EQ(checkpoint->read_stats(), ReadStats{.buffered_bytes = 40});
}

TEST_F(Sources, OneThatMakesNoSenseIsRefusedByName) {
  const auto opening = [](const std::string& contents, SourceHints hints = {}) {
    return
        [=] { (void)Checkpoint::open_source(std::make_shared<RecordingSource>(contents, hints)); };
  };
  EXPECT_TRUE(throws(ErrorCode::InvalidArgument, opening("", {.depth = 0}), {"depth"}));
  EXPECT_TRUE(throws(ErrorCode::BadFormat, opening("<html>"), {"the source", "HTML"}));
  EXPECT_TRUE(
      throws(ErrorCode::Io, opening(R"({"weight_map": {"x": "a"}})"), {"\"a\" is missing"}));
  EXPECT_TRUE(throws(ErrorCode::InvalidArgument, [] { (void)Checkpoint::open_source(nullptr); }));
}

struct Bucket final : FileSystem {
  std::shared_ptr<Source> open(std::string_view name, const StopToken& /*stop*/) override {
    if (name.ends_with("secret")) throw std::runtime_error("403");
    const auto found = objects.find(name);
    return found == objects.end() ? nullptr : std::make_shared<RecordingSource>(found->second);
  }
  std::vector<std::string> list(std::string_view folder, const StopToken& /*stop*/) override {
    std::vector<std::string> names;
    for (const auto& [name, contents] : objects) {
      const std::filesystem::path path(name);
      if (can_list && path.parent_path().native() == folder) names.push_back(path.filename());
    }
    return names;
  }

  std::map<std::string, std::string, std::less<>> objects;
  bool can_list = true;
};

TEST(FileSystems, FoldersIndexesAndVariantsOpenAsLocalOnesDo) {
  const auto bucket = std::make_shared<Bucket>();
  const auto file_of = [](const char* name) { return safetensors_file({{name, "U8", {1}, {7}}}); };
  bucket->objects = {
      {"s3://b/m/model.safetensors.index.json", R"({"weight_map": {"x": "1.st", "y": "2.st"}})"},
      {"s3://b/m/1.st", file_of("x")},
      {"s3://b/m/2.st", file_of("y")},
      {"s3://b/m/model.fp16.safetensors", file_of("half")}};
  const auto open = [&](const char* path, const char* variant = "") {
    return Checkpoint::open(path, {.variant = variant, .file_system = bucket});
  };
  EXPECT_TRUE(open("s3://b/m", "fp16").contains("half"));
  EXPECT_TRUE(throws(ErrorCode::Io, [&] { open("s3://b/m", "fp8"); }, {"no variant \"fp8\""}));
  for (const bool can_list : {true, false}) {
    bucket->can_list = can_list;
    const Checkpoint opened = open("s3://b/m");
    EXPECT_EQ(opened.files().at(1).native(), "s3://b/m/2.st");
    EXPECT_TRUE(opened.path().empty());
    const Pager pager(Device::cpu());
    pager.add("group", opened, {"y"});
    EXPECT_EQ(read(pager.acquire("group", Stream(Device::cpu())).view()), Bytes{7});
  }
  EXPECT_TRUE(throws(ErrorCode::Io, [&] { open("s3://b/other"); }, {"s3://b/other", "no such"}));
  EXPECT_TRUE(throws(ErrorCode::Io, [&] { open("s3://b/secret"); }, {"s3://b/secret", "403"}));
}

TEST(OpenOptions, ARevisionIsAReferenceOrACommitInTheCache) {
  const TempFolder cache;
  for (const char* commit : {"aa", "bb"}) {
    cache.write(std::filesystem::path("snapshots") / commit / "model.safetensors",
                safetensors_file({{commit, "U8", {1}, {0}}}));
  }
  cache.write("refs/main", "aa");
  cache.write("refs/v2", "bb\n");
  const auto open = [](const auto& path, const char* revision) {
    return Checkpoint::open(path, {.revision = revision});
  };
  EXPECT_TRUE(open(cache.path(), "").contains("aa"));
  EXPECT_TRUE(open(cache.path(), "v2").contains("bb"));
  EXPECT_TRUE(open(cache.path(), "bb").contains("bb"));
  EXPECT_TRUE(throws(ErrorCode::Io, [&] { open(cache.path(), "v3"); }, {"no revision \"v3\""}));
  EXPECT_TRUE(
      throws(ErrorCode::InvalidArgument, [&] { open(cache.path() / "snapshots/aa", "v2"); }));
}

}  // namespace
}  // namespace ferry::testing
