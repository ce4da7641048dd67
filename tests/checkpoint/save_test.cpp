#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstring>
#include <fstream>
#include <future>
#include <optional>
#include <set>
#include <sstream>
#include <thread>

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "checkpoint/system_calls.hpp"
#include "support/checkpoint_files.hpp"

namespace ferry::testing {
namespace {

namespace fs = std::filesystem;
using enum ErrorCode;
using Names = std::set<std::string>;

constexpr std::size_t tensor_size = 100;

/// Saves three tensors, whose bytes tell which version they are, in one file or in `shards`.
void save_version(const fs::path& path, unsigned version, std::size_t shards,
                  bool in_background = false, const StopToken& stop = {}) {
  const Device cpu = Device::cpu();
  NamedViews tensors;
  for (unsigned i = 0; i < 3; ++i) {
    tensors.emplace_back(std::to_string(i), tensor_of(cpu, pattern(tensor_size, 3 * version + i)));
  }
  const SaveOptions options{.max_shard_size = (4 - shards) * tensor_size, .stop = stop};
  if (!in_background) return save(path, tensors, Stream(cpu), options);
  save_async(path, tensors, Stream(cpu), options).completion.synchronize();
}

/// Returns the version that all three tensors belong to, or 0 if they are a mixture.
unsigned version_of(const Checkpoint& checkpoint) {
  const Checkpoint::Arrays arrays = checkpoint.load(Stream(Device::cpu()));
  for (unsigned version = 1; version < 10; ++version) {
    unsigned matches = 0;
    for (unsigned i = 0; i < 3; ++i) {
      if (read(arrays.at(std::to_string(i))) == pattern(tensor_size, 3 * version + i)) ++matches;
    }
    if (matches == 3) return version;
  }
  return 0;
}

unsigned version_at(const fs::path& path) { return version_of(Checkpoint::open(path)); }

std::string contents_of(const fs::path& path) {
  return (std::ostringstream() << std::ifstream(path, std::ios::binary).rdbuf()).str();
}

Names names_in(const fs::path& folder) {
  Names names;
  for (const auto& entry : fs::directory_iterator(folder)) names.insert(entry.path().filename());
  return names;
}

/// Returns whether the child was killed. The child is killed at its `step`th system call.
bool save_and_die_at(int step, const fs::path& path, std::size_t shards, bool in_background) {
  const pid_t child = fork();
  if (child == 0) {
    std::atomic<int> calls = 0;
    const SystemCallHook hook([&](SystemCall&) { return ++calls == step ? raise(SIGKILL) : 0; });
    save_version(path, 2, shards, in_background);
    _exit(0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  EXPECT_TRUE(status == 0 || WTERMSIG(status) == SIGKILL) << status;
  return status != 0;
}

class Saves : public ::testing::Test {
 protected:
  const TempFolder folder;
  const fs::path file = folder.path() / "model.safetensors";
  const Device cpu = Device::cpu();
  const Stream stream{cpu};
};

TEST_F(Saves, TheFileIsExactlyThis) {
  const BufferView bytes = tensor_of(cpu, Bytes{'x', 'y'});
  const BufferView wide = tensor_of(cpu, std::vector<std::uint16_t>{0x6261}, Shape{});
  const std::string header =
      R"({"__metadata__":{"k":"\n\\"},"z":{"dtype":"U16","shape":[],"data_offsets":[0,2]},)"
      R"("é\"":{"dtype":"U8","shape":[1,2],"data_offsets":[2,4]}}      )";
  ASSERT_EQ(header.size() % 8, 0);
  const SaveOptions options{.metadata = {{"k", "\n\\"}}};
  save(file, {{"é\"", bytes.shaped({1, 2})}, {"z", wide}}, stream, options);
  EXPECT_EQ(contents_of(file), safetensors_file(header, "abxy"));
  save(file, {{"z", wide}, {"é\"", bytes.shaped({1, 2})}}, stream, options);
  EXPECT_EQ(contents_of(file), safetensors_file(header, "abxy"));
  save(file, {}, stream);
  EXPECT_TRUE(Checkpoint::open(file).tensors().empty());
}

TEST_F(Saves, EachSaveLeavesOnlyItsOwnFiles) {
  const std::string index = "model.safetensors.index.json";
  save_version(folder.path(), 1, 2);
  const Names first{index, "model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"};
  EXPECT_EQ(names_in(folder.path()), first);
  save_version(file, 2, 2);
  EXPECT_EQ(names_in(folder.path()), (Names{index, "model-00001-of-00002.v2.safetensors",
                                            "model-00002-of-00002.v2.safetensors"}));
  save_version(file, 3, 1);
  EXPECT_EQ(names_in(folder.path()), Names{"model.safetensors"});
  save_version(file, 4, 2);
  EXPECT_EQ(names_in(folder.path()), first);
  EXPECT_EQ(version_at(file), 4);
  save_version(folder.path() / "new/folder", 5, 3);
  EXPECT_EQ(names_in(folder.path() / "new/folder").size(), 4);
}

TEST_F(Saves, ThePathThatWasSavedToOpensWhatWasSaved) {
  const fs::path twin = folder.path() / "model.v2.safetensors";
  save_version(twin, 7, 3);
  for (const unsigned version : {1U, 2U, 3U}) save_version(file, version, 3);
  EXPECT_EQ(version_at(twin), 7);
  EXPECT_TRUE(throws(InvalidArgument, [&] { save_version(folder.path(), 4, 1); }, {"model.v2"}));

  const fs::path index = folder.path() / "model.safetensors.index.json";
  save_version(index, 5, 1);
  EXPECT_EQ(version_at(index), 5);

  folder.write("cache/snapshots/1/config.json", "");
  folder.write("cache/refs/main", "1");
  EXPECT_TRUE(throws(InvalidArgument, [&] { save_version(folder.path() / "cache", 6, 1); }));
}

TEST_F(Saves, AShardNamedAsTheTargetIsNotWrittenOver) {
  folder.write("model.safetensors", safetensors_file(numbered_tensors(1, 4)));
  folder.write("model.safetensors.index.json", R"({"weight_map": {"0": "model.safetensors"}})");
  save_version(folder.path(), 1, 1);
  EXPECT_EQ(names_in(folder.path()),
            (Names{"model-00001-of-00001.safetensors", "model.safetensors.index.json"}));
  EXPECT_EQ(version_at(file), 1);
}

/// The parameter says whether the save runs in the background.
class EitherSave : public ::testing::TestWithParam<bool> {};
INSTANTIATE_TEST_SUITE_P(, EitherSave, ::testing::Bool());

TEST_P(EitherSave, AKillAtAnyStepLeavesTheOldCheckpointOrTheNew) {
  for (const auto& [before, after] : {std::pair{3U, 3U}, {1U, 2U}, {2U, 1U}, {1U, 1U}}) {
    std::set<unsigned> seen;
    for (int step = 1;; ++step) {
      const TempFolder place;
      const fs::path path = place.path() / "weights.safetensors";
      save_version(path, 1, before);
      if (!save_and_die_at(step, path, after, GetParam())) break;
      seen.insert(version_at(path));
      seen.insert(version_at(place.path()));
      // The next save clears up the hidden files, and the shards that are in no index.
      save_version(path, 3, after);
      ASSERT_EQ(version_at(place.path()), 3);
      ASSERT_EQ(names_in(place.path()).size(), after == 1 ? 1 : after + 1) << step;
    }
    EXPECT_EQ(seen, (std::set{1U, 2U})) << before << " shards, then " << after;
  }
}

TEST_P(EitherSave, AFailureAtAnyStepLeavesOneOfTheTwoAndNoLitter) {
  for (const unsigned shards : {1U, 3U}) {
    for (int step = 1, calls = 1; step <= calls; ++step) {
      const TempFolder place;
      save_version(place.path(), 1, 3);
      const Names before = names_in(place.path());
      std::atomic<int> count = 0;
      bool threw = false;
      {
        const SystemCallHook hook([&](SystemCall& call) {
          return call.name != "unlink" && call.name != "flock" && ++count == step ? ENOSPC : 0;
        });
        threw = throws(Io, [&] { save_version(place.path(), 2, shards, GetParam()); },
                       {"No space left"});
      }
      calls = std::max<int>(calls, count);
      calls += count == step ? 1 : 0;
      const unsigned version = version_at(place.path());
      ASSERT_TRUE(version == 2 || (version == 1 && threw)) << step;
      if (version == 1 && shards > 1) {
        EXPECT_EQ(names_in(place.path()), before) << step;
      }
    }
  }
}

TEST_F(Saves, ShortAndInterruptedWritesAreRetried) {
  std::atomic<int> calls = 0;
  const SystemCallHook hook([&](SystemCall& call) {
    if (call.name != "pwrite") return 0;
    call.size = std::min<std::size_t>(call.size, 7);
    return ++calls % 3 == 0 ? EINTR : 0;
  });
  save_version(file, 1, 2);
  EXPECT_EQ(version_at(file), 1);
}

TEST_F(Saves, OverTheFileThatTheTensorsAreStillComingFrom) {
  for (const unsigned shards : {1U, 3U}) {
    save_version(file, shards, shards);
    save(file, Checkpoint::open(file).load(Stream(cpu), {.read = ReadMode::Mapped}), stream,
         {.max_shard_size = (4 - shards) * tensor_size});
    EXPECT_EQ(version_at(file), shards);
  }
}

TEST_F(Saves, SeveralAtOnceTakeTurns) {
  in_threads(4, [&](int thread) {
    for (unsigned round = 0; round < 5; ++round) {
      save_version(folder.path(), static_cast<unsigned>(thread) + 1, 3);
    }
  });
  EXPECT_NE(version_at(folder.path()), 0);
  EXPECT_EQ(names_in(folder.path()).size(), 4);
}

/// Opens `path` with `saves` made just before the `step`th call to the system, if it gets that far.
std::optional<Checkpoint> open_with_saves_at(int step, const fs::path& path,
                                             const std::function<void()>& saves) {
  std::atomic<int> calls = 0;
  const SystemCallHook hook([&](SystemCall&) {
    if (++calls == step) saves();
    return 0;
  });
  Checkpoint checkpoint = Checkpoint::open(path);
  return calls >= step ? std::optional(std::move(checkpoint)) : std::nullopt;
}

// Shards take the same names again at every second save.
TEST_F(Saves, SavesAtAnyStepOfAnOpenLeaveItWithOneVersion) {
  const std::vector<std::vector<std::size_t>> histories{{3, 3},    {3, 1},    {1, 3},   {3, 3, 3},
                                                        {3, 1, 3}, {1, 3, 1}, {3, 2, 3}};
  for (const fs::path& path : {file, folder.path()}) {
    for (const std::vector<std::size_t>& shards : histories) {
      const auto later_saves = [&] {
        for (unsigned i = 1; i < shards.size(); ++i) save_version(file, i + 1, shards[i]);
      };
      for (int step = 1;; ++step) {
        SCOPED_TRACE(path.string() + ::testing::PrintToString(std::pair(shards, step)));
        save_version(file, 1, shards.front());
        const std::optional<Checkpoint> opened = open_with_saves_at(step, path, later_saves);
        ASSERT_TRUE(opened || step > 2);
        if (!opened) break;
        const unsigned version = version_of(*opened);
        EXPECT_TRUE(version == 1 || version == shards.size()) << version;
      }
    }
  }
}

TEST_F(Saves, AnOpenThatSavesAlwaysOvertakeSaysSo) {
  save_version(file, 1, 3);
  std::atomic<bool> saving = false;
  const SystemCallHook hook([&](SystemCall& call) {
    if (call.name == "pread" && !saving.exchange(true)) {
      save_version(file, 2, 3);
      saving = false;
    }
    return 0;
  });
  EXPECT_TRUE(throws(Io, [&] { (void)Checkpoint::open(file); }, {"100 times in a row"}));
}

// As a data loader's workers do, the child is forked during a save and lives on.
TEST_F(Saves, AChildForkedDuringASaveHoldsUpNoLaterOne) {
  std::array<int, 2> lifeline{};
  ASSERT_EQ(pipe(lifeline.data()), 0);
  const pid_t saver = fork();
  if (saver == 0) {
    close(lifeline[1]);
    const SystemCallHook hook([&](SystemCall& call) {
      if (call.name != "rename") return 0;
      if (char byte = 0; fork() == 0) _exit(static_cast<int>(::read(lifeline[0], &byte, 1)));
      return raise(SIGKILL);
    });
    save_version(file, 1, 3);
    _exit(0);
  }
  int status = 0;
  waitpid(saver, &status, 0);
  EXPECT_EQ(WTERMSIG(status), SIGKILL);

  auto next = std::async(std::launch::async, [&] { save_version(file, 2, 3); });
  EXPECT_EQ(next.wait_for(std::chrono::seconds(20)), std::future_status::ready);
  for (const int end : lifeline) close(end);
  next.get();
  EXPECT_EQ(version_at(file), 2);
}

/// Saves as another user, if this one is root, and says whether that worked.
bool save_as_nobody(const fs::path& file, std::size_t shards) {
  const pid_t saver = fork();
  if (saver == 0) {
    constexpr uid_t nobody = 65534;
    if (geteuid() == 0 && setuid(nobody) != 0) _exit(1);
    save_version(file, 1, shards);
    _exit(0);
  }
  int status = 0;
  waitpid(saver, &status, 0);
  return status == 0;
}

TEST_F(Saves, ALockThatAnotherUserLeftIsTakenOver) {
  fs::permissions(folder.write(".model.safetensors.lock", ""), fs::perms(0444));
  fs::permissions(folder.path(), fs::perms::all);
  EXPECT_TRUE(save_as_nobody(file, 1));
  EXPECT_EQ(names_in(folder.path()), Names{"model.safetensors"});
}

TEST_F(Saves, WhatAnotherUserLeftInAStickyFolderStopsNobody) {
  for (const fs::perms mode : {fs::perms(0644), fs::perms(0600)}) {
    const TempFolder shared;
    for (const std::string suffix : {"lock", "partial", "shards"}) {
      fs::permissions(shared.write(".model.safetensors." + suffix, ""), mode);
    }
    fs::permissions(shared.path(), fs::perms(01777));
    EXPECT_TRUE(save_as_nobody(shared.path() / "model.safetensors", 3));
    EXPECT_EQ(version_at(shared.path()), 1);
  }
}

TEST_F(Saves, AGroupThatCannotBeKeptPassesNothingOnToAnother) {
  if (geteuid() != 0) GTEST_SKIP() << "skipped: only root can become another user";
  save_version(file, 2, 1);
  ASSERT_EQ(chown(file.c_str(), 0, 12345), 0);
  fs::permissions(file, fs::perms(0640));
  fs::permissions(folder.path(), fs::perms::all);
  EXPECT_TRUE(save_as_nobody(file, 1));
  EXPECT_EQ(fs::status(file).permissions(), fs::perms(0600));
}

TEST_F(Saves, ALargeFileIsWrittenPastTheCacheOrElseThroughIt) {
  constexpr std::size_t size = 90 * MiB + 3;
  const BufferView tensor = tensor_of(cpu, pattern(size));
  for (const int refusal : {0, EINVAL}) {
    std::atomic<std::size_t> direct = 0;
    const SystemCallHook hook([&](SystemCall& call) {
      if (call.name != "pwrite" || !call.direct) return 0;
      direct += call.size;
      return refusal;
    });
    save(file, {{"a", tensor}, {"b", tensor}, {"c", tensor}}, stream);
    const Checkpoint saved = Checkpoint::open(file);
    for (const auto& [name, array] : saved.load(stream)) {
      EXPECT_EQ(std::memcmp(array.view().as_bytes().data(), tensor.as_bytes().data(), size), 0);
    }
    if (direct == 0) GTEST_SKIP() << "skipped: the temporary folder is not on a local disk";
    EXPECT_GT(direct, 2 * size);
  }
}

TEST_F(Saves, OneThatWaitsItsTurnCanBeStopped) {
  struct AfterAWhile {
    [[nodiscard]] bool stop_requested() const { return ++*asked > 3; }
    std::shared_ptr<int> asked = std::make_shared<int>();
  };
  const int lock =
      open((folder.path() / ".model.safetensors.lock").c_str(), O_RDWR | O_CREAT, 0600);
  ASSERT_EQ(flock(lock, LOCK_EX), 0);
  EXPECT_TRUE(throws(Cancelled, [&] { save_version(file, 1, 1, false, AfterAWhile()); }));
  EXPECT_EQ(names_in(folder.path()), Names{".model.safetensors.lock"});
  close(lock);
}

TEST_F(Saves, WithNoLocksOneAtAnyStepOfAnotherDoesNotMixWithIt) {
  using Shards = std::array<unsigned, 3>;  // Of the old checkpoint, and of the two saves.
  for (const Shards shards : {Shards{1, 1, 1}, {3, 3, 3}, {1, 3, 1}, {3, 3, 1}, {3, 1, 3}}) {
    for (int step = 1;; ++step) {
      SCOPED_TRACE(::testing::PrintToString(std::pair(shards, step)));
      save_version(file, 3, shards[0]);
      std::atomic<int> count = 0;
      const SystemCallHook hook([&](SystemCall& call) {
        if (call.name == "flock") return ENOLCK;
        const bool is_step = call.name == "fsync" || call.name == "rename";
        if (is_step && ++count == step) {
          std::thread([&] { save_version(file, 2, shards[2]); }).join();
        }
        return 0;
      });
      save_version(file, 1, shards[1]);
      const unsigned version = version_at(file);
      EXPECT_TRUE(version == 1 || version == 2) << version;
      if (count < step) break;
    }
  }
}

TEST_F(Saves, ShardsHaveReplacedAFileOnlyOnceItsRemovalIsOnTheDisk) {
  save_version(file, 1, 1);
  {
    const SystemCallHook sticky([](SystemCall& call) { return call.name == "unlink" ? EPERM : 0; });
    EXPECT_TRUE(throws(Io, [&] { save_version(file, 2, 3); }, {"remove", "model.safetensors"}));
  }
  std::atomic<bool> flushed_without_it = false;
  const SystemCallHook hook([&](SystemCall& call) {
    if (call.name == "fsync") flushed_without_it = !fs::exists(file);
    return 0;
  });
  save_version(file, 3, 3);
  EXPECT_TRUE(flushed_without_it);
  EXPECT_EQ(version_at(file), 3);
}

TEST_F(Saves, NoFileThatAnotherIndexNamesIsRemoved) {
  save_version(file, 1, 3);
  const fs::path backup = folder.path() / "best.json";
  fs::copy_file(file.native() + ".index.json", backup);
  for (const unsigned shards : {3U, 3U, 1U}) {
    save_version(file, 2, shards);
    EXPECT_EQ(version_at(backup), 1);
  }
  folder.write("other.safetensors.index.json", R"({"weight_map": {"0": "model.safetensors"}})");
  EXPECT_TRUE(throws(InvalidArgument, [&] { save_version(file, 3, 3); }, {"another index"}));
  EXPECT_EQ(version_at(file), 2);
}

TEST_F(Saves, ShardsThatNoSaveListedAreLeftAlone) {
  const fs::path download = folder.write("model-00001-of-00009.safetensors", "half of a download");
  EXPECT_TRUE(save_and_die_at(12, file, 3, false));
  save_version(file, 1, 1);
  EXPECT_EQ(names_in(folder.path()), (Names{download.filename(), file.filename()}));
}

TEST_F(Saves, TheLongestNameWillDo) {
  const fs::path longest = folder.path() / (std::string(255 - 12, 'x') + ".safetensors");
  for (const unsigned version : {1U, 2U}) save_version(longest, version, 1);
  EXPECT_EQ(version_at(longest), 2);
  EXPECT_EQ(names_in(folder.path()).size(), 1);
}

TEST_F(Saves, NewFilesRespectTheUmaskAndOthersKeepTheirPermissions) {
  const mode_t before = umask(027);
  save_version(file, 1, 1);
  EXPECT_EQ(fs::status(file).permissions(), fs::perms(0640));
  for (const fs::perms kept : {fs::perms(0600), fs::perms(0664)}) {
    fs::permissions(file, kept);
    save_version(file, 2, 1);
    EXPECT_EQ(fs::status(file).permissions(), kept);
  }
  umask(before);
}

TEST_F(Saves, WhatCannotBeSavedIsRefusedBeforeAnythingChanges) {
  const BufferView good = tensor_of(cpu, Bytes(16, 1));
  const auto saving = [&](const NamedViews& tensors, const SaveOptions& options = {}) {
    return [&, tensors, options] { save(file, tensors, stream, options); };
  };
  EXPECT_TRUE(throws(InvalidArgument, saving({{"a", good}, {"a", good}}), {"\"a\"", "twice"}));
  EXPECT_TRUE(throws(InvalidArgument, saving({{"__metadata__", good}}), {"reserved"}));
  EXPECT_TRUE(throws(InvalidArgument, saving({{"\xff", good}}), {"UTF-8"}));
  EXPECT_TRUE(throws(InvalidArgument, saving({}, {.metadata = {{"k", "\xff"}}}), {"UTF-8"}));
  EXPECT_TRUE(throws(InvalidArgument, saving({{"a", allocate(cpu, 4)}}), {"\"a\"", "no dtype"}));
  EXPECT_TRUE(throws(Unsupported, saving({{"a", good.typed(DType::C128)}}), {"\"a\"", "c128"}));
  struct Stopped {
    static bool stop_requested() { return true; }
  };
  EXPECT_TRUE(throws(Cancelled, saving({{"a", good}}, {.stop = Stopped()})));
  EXPECT_TRUE(throws(Io, [&] { save(file / "x.safetensors", {}, stream); }, {"x.safetensors"}));

  fail_on(Stream(cpu), {good});
  EXPECT_TRUE(throws(TaskFailed, saving({{"a", good}}), {"boom"}));
  EXPECT_EQ(names_in(folder.path()), Names{});
  stream.synchronize();
}

}  // namespace
}  // namespace ferry::testing
