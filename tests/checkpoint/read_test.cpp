#include <atomic>
#include <cerrno>
#include <fstream>
#include <future>
#include <latch>

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "checkpoint/system_calls.hpp"
#include "support/checkpoint_files.hpp"
#include "test_device/test_device.hpp"

namespace ferry::testing {
namespace {

class Reads : public ::testing::Test {
 protected:
  [[nodiscard]] bool reads(const SystemCall& call, const char* name) const {
    return call.name == "pread" && std::cmp_equal(checkpoint.tensor(name).offset, call.offset);
  }

  /// A file of an odd length, whose tensor "1" takes several pieces, and which is not in the cache.
  [[nodiscard]] std::filesystem::path write_uncached() const {
    auto large = folder.write("large", safetensors_file(numbered_tensors(2, large_size)));
#ifdef __linux__
    const int file = open(large.c_str(), O_RDONLY);
    fdatasync(file);
    posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
    close(file);
#endif
    return large;
  }

  [[nodiscard]] ReadStats load_exactly(const std::filesystem::path& file, ReadMode mode) const {
    const Checkpoint opened = Checkpoint::open(file);
    const Checkpoint::Arrays arrays = opened.load(stream, {.read = mode});
    stream.synchronize();
    EXPECT_TRUE(same_bytes(read(arrays.at("0")), pattern(large_size, 0))) << mode;
    EXPECT_TRUE(same_bytes(read(arrays.at("1")), pattern(large_size, 1))) << mode;
    return opened.read_stats();
  }

  static constexpr std::size_t large_size = 5 * MiB + 3;
  const TempFolder folder;
  const std::filesystem::path path =
      folder.write("model.safetensors", safetensors_file(numbered_tensors(3, 1000)));
  const Checkpoint checkpoint = Checkpoint::open(path);
  const Stream stream{Device::cpu()};
};

TEST_F(Reads, DirectOnesAreManyInFlightWhateverTheCores) {
  constexpr std::size_t depth = 16;
  const Checkpoint many =
      Checkpoint::open(folder.write("many", safetensors_file(numbered_tensors(32, 64))));
  std::latch all_in_flight(static_cast<std::ptrdiff_t>(depth));
  std::atomic<std::size_t> started = 0;
  const SystemCallHook hook([&](const SystemCall& call) {
    if (call.name == "pread" && call.direct && started++ < depth) all_in_flight.arrive_and_wait();
    return 0;
  });
  std::ignore = many.load(stream, {.read = ReadMode::Direct});
  stream.synchronize();
  if (started == 0) GTEST_SKIP() << "skipped: this file system has no direct reads";
  EXPECT_GE(started, depth);
}

TEST_F(Reads, ShortAndInterruptedOnesAreRetried) {
  std::atomic<int> calls = 0;
  const SystemCallHook hook([&](SystemCall& call) {
    call.size = std::min<std::size_t>(call.size, 7);
    return ++calls % 3 == 0 ? EINTR : 0;
  });
  EXPECT_EQ(read(Checkpoint::open(path).load(stream).at("2")), pattern(1000, 2));
  stream.synchronize();
  EXPECT_GT(calls, 3000 / 7);
}

TEST_F(Reads, OneThatFailsTakesOnlyItsTensor) {
  const SystemCallHook hook([&](SystemCall& call) { return reads(call, "1") ? EIO : 0; });
  const Checkpoint::Arrays arrays = checkpoint.load(stream);
  EXPECT_TRUE(
      fails(stream.record(), ErrorCode::Io, {"\"1\"", path.native(), "Input/output error"}));
  EXPECT_TRUE(throws(ErrorCode::Io, [&] { read(arrays.at("1")); }));
  EXPECT_EQ(read(arrays.at("0")), pattern(1000, 0));
  EXPECT_EQ(read(arrays.at("2")), pattern(1000, 2));
}

TEST_F(Reads, ATensorIsUsableWhileOthersAreStillBeingRead) {
  std::promise<void> proceed;
  const SystemCallHook hook([&, allowed = proceed.get_future().share()](SystemCall& call) {
    if (reads(call, "0")) allowed.wait();
    return 0;
  });
  const Checkpoint::Arrays arrays = checkpoint.load(stream);
  EXPECT_EQ(read(arrays.at("2")), pattern(1000, 2));
  EXPECT_FALSE(stream.record().is_complete());
  proceed.set_value();
  stream.synchronize();
}

TEST_F(Reads, EachModeReadsInItsOwnWay) {
  const auto large = write_uncached();
  const ReadStats direct = load_exactly(large, ReadMode::Direct);
  EXPECT_EQ(direct.direct_fallbacks == 0 ? direct.direct_bytes : direct.buffered_bytes,
            2 * large_size);
  EXPECT_EQ(load_exactly(large, ReadMode::Mapped), ReadStats{.mapped_bytes = 2 * large_size});
  EXPECT_EQ(load_exactly(large, ReadMode::Buffered), ReadStats{.buffered_bytes = 2 * large_size});
  EXPECT_EQ(load_exactly(large, ReadMode::Auto), ReadStats{.buffered_bytes = 2 * large_size});
}

TEST_F(Reads, RefusedDirectReadsFallBackAndSaySo) {
  for (const ReadMode mode : {ReadMode::Direct, ReadMode::Auto}) {
    if (load_exactly(write_uncached(), mode).direct_bytes == 0) {
      GTEST_SKIP() << "skipped: the temporary folder is not on a disk with direct I/O";
    }
    for (const std::string_view refused : {"open", "pread"}) {
      const auto large = write_uncached();
      const SystemCallHook hook(
          [&](SystemCall& call) { return call.direct && call.name == refused ? EINVAL : 0; });
      EXPECT_EQ(load_exactly(large, mode),
                (ReadStats{.buffered_bytes = 2 * large_size, .direct_fallbacks = 1}));
    }
  }
}

TEST_F(Reads, ALackOfDescriptorsEndsDirectReadsOnlyWhileItLasts) {
  const Checkpoint opened = Checkpoint::open(write_uncached());
  const auto load = [&] {
    std::ignore = opened.load(stream, {.read = ReadMode::Direct});
    stream.synchronize();
  };
  std::atomic<int> refusal = EMFILE;
  const SystemCallHook hook(
      [&](SystemCall& call) { return call.name == "open" && call.direct ? refusal.load() : 0; });
  load();
  EXPECT_EQ(opened.read_stats(), ReadStats{.buffered_bytes = 2 * large_size});
  refusal = 0;
  load();
  if (opened.read_stats().direct_fallbacks > 0) GTEST_SKIP() << "skipped: there is no direct I/O";
  EXPECT_EQ(opened.read_stats().direct_bytes, 2 * large_size);
}

#ifdef __linux__
// On a shared model volume, the files belong to another user.
TEST_F(Reads, AnotherUsersFileIsSeenNotToBeCached) {
  if (geteuid() != 0) GTEST_SKIP() << "skipped: only root can become another user";
  if (load_exactly(write_uncached(), ReadMode::Auto).direct_bytes == 0) {
    GTEST_SKIP() << "skipped: the temporary folder is not on a disk with direct I/O";
  }
  const auto large = write_uncached();
  std::filesystem::permissions(folder.path(), std::filesystem::perms(0755));
  const auto as_nobody = [&] {
    if (setuid(65534) != 0) _exit(2);
    const Checkpoint opened = Checkpoint::open(large);
    const Stream own(Device::cpu());
    std::ignore = opened.load(own);
    own.synchronize();
    _exit(opened.read_stats().direct_bytes > large_size / 2 ? 0 : 1);
  };
  EXPECT_EXIT(as_nobody(), ::testing::ExitedWithCode(0), "");
}

TEST_F(Reads, NewMemoryIsFaultedInBeforeItIsReadInto) {
  const Checkpoint opened = Checkpoint::open(write_uncached());
  trim(Device::cpu());
  const auto page = static_cast<std::uintptr_t>(sysconf(_SC_PAGESIZE));
  std::atomic<int> absent = 0;
  const SystemCallHook hook([&](SystemCall& call) {
    if (call.name != "pread" || call.size < MiB) return 0;
    const auto* middle = static_cast<const char*>(call.bytes) + call.size / 2;
    middle -= reinterpret_cast<std::uintptr_t>(middle) % page;
    unsigned char resident = 0;
    if (mincore(const_cast<char*>(middle), 1, &resident) != 0 || (resident & 1U) == 0) ++absent;
    return 0;
  });
  std::ignore = opened.load(stream, {.read = ReadMode::Buffered});
  stream.synchronize();
  if (madvise(nullptr, 0, MADV_POPULATE_WRITE) != 0) GTEST_SKIP() << "skipped: it needs Linux 5.14";
  EXPECT_EQ(absent, 0);
}
#endif

TEST_F(Reads, AFileThatHasShrunkIsAnErrorInEveryMode) {
  std::filesystem::resize_file(path, checkpoint.tensor("2").offset + 999);
  for (const ReadMode mode : {ReadMode::Direct, ReadMode::Mapped, ReadMode::Buffered}) {
    const Checkpoint::Arrays arrays = checkpoint.load(Stream(Device::cpu()), {.read = mode});
    EXPECT_TRUE(throws(ErrorCode::Io, [&] { read(arrays.at("2")); }, {path.native(), "truncated"}));
    EXPECT_EQ(read(arrays.at("1")), pattern(1000, 1));
  }
}

TEST_F(Reads, AFileThatIsWrittenOverIsNotMisread) {
  const auto opened = std::filesystem::last_write_time(path);
  for (const std::size_t size : {2000U, 1200U}) {  // Longer than it was, and shorter.
    folder.write("model.safetensors", safetensors_file(numbered_tensors(2, size)));
    std::filesystem::last_write_time(path, opened + std::chrono::seconds(1));
    const Array array = checkpoint.load(Stream(Device::cpu())).at("1");
    EXPECT_TRUE(throws(ErrorCode::Io, [&] { read(array); }, {"modified"}));
  }
}

TEST_F(Reads, AFineTuneThatIsBeingCopiedOverTheFileIsNotMisread) {
  std::vector<StoredTensor> tensors = numbered_tensors(100, 100);  // A header above 4 KiB.
  for (const std::size_t changed : {0U, 50U}) {
    const auto file = folder.write("tuned", safetensors_file(numbered_tensors(100, 100)));
    const Checkpoint opened = Checkpoint::open(file);
    const auto load = [&](std::size_t number) {
      return opened.load_into(std::to_string(number), allocate(Device::cpu(), 100),
                              Stream(Device::cpu()));
    };
    if (changed > 0) {
      folder.write("tuned", "");
      EXPECT_TRUE(fails(load(1), ErrorCode::Io, {"truncated"}));
    }
    tensors[changed].bytes = pattern(100, 999);
    folder.write("tuned", safetensors_file(tensors).substr(0, opened.tensor("60").offset));
    EXPECT_TRUE(fails(load(changed), ErrorCode::Io, {"modified"}));
    tensors[changed].bytes = pattern(100, 0);
  }
}

TEST_F(Reads, AFileThatIsReplacedIsReadAsItWas) {
  std::filesystem::rename(folder.write("new", "something else"), path);
  EXPECT_EQ(read(checkpoint.load(stream).at("1")), pattern(1000, 1));
}

TEST_F(Reads, ALoadTakesLittleMoreMemoryThanItsTensors) {
  if (is_sanitized() || !process_status("VmRSS"))
    GTEST_SKIP() << "skipped: memory cannot be measured";
  const auto large = folder.write("large", safetensors_file(numbered_tensors(51, 5 * MiB + 12345)));
  trim(Device::cpu());
  std::ofstream("/proc/self/clear_refs") << "5";  // Resets the peak.
  const std::size_t before = *process_status("VmRSS");
  Checkpoint::Arrays arrays = Checkpoint::open(large).load(stream);
  stream.synchronize();
  EXPECT_LT(*process_status("VmHWM"), before + 270 * MiB);

  Checkpoint::open(large).load(stream, {.names = {{"0"}}, .read = ReadMode::Mapped}).at("0").eval();
  stream.synchronize();
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) EXPECT_FALSE(line.ends_with(large.native()));

  const Array kept = arrays.at("7");
  arrays.clear();
  trim(Device::cpu());
  EXPECT_LT(*process_status("VmRSS"), before + 16 * MiB);
}

TEST_F(Reads, ADevicesTensorIsSavedAndLoadedInBoundedHostMemory) {
  if (is_sanitized() || !process_status("VmRSS"))
    GTEST_SKIP() << "skipped: memory cannot be measured";
  const Stream far(make_test_device(Abilities::Full).device);
  const TypedBuffer<std::uint8_t> tensor(far.device(), 256 * MiB);
  fill(tensor, 7, far).synchronize();
  std::ofstream("/proc/self/clear_refs") << "5";  // Resets the peak.
  const std::size_t before = *process_status("VmRSS");
  save(folder.path() / "large.safetensors", {{"x", tensor}}, far);
  fill(tensor, 0, far);
  Checkpoint::open(folder.path() / "large.safetensors").load_into("x", tensor, far).synchronize();
  EXPECT_LT(*process_status("VmHWM"), before + 16 * (8 * MiB) + 16 * MiB);  // With 16 threads.
  EXPECT_EQ(read({tensor, 256 * MiB - 4, 4}), Bytes(4, 7));
}

}  // namespace
}  // namespace ferry::testing
