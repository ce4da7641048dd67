#include <fstream>
#include <numeric>
#include <thread>

#include "support/checkpoint_files.hpp"
#include "test_device/test_device.hpp"

namespace ferry::testing {
namespace {

class ZeroCopy : public ::testing::Test {
 protected:
  ZeroCopy() {
    std::iota(numbers.begin(), numbers.end(), 0.F);
    const Device cpu = Device::cpu();
    save(path,
         {{"matrix", tensor_of(cpu, numbers, Shape{1000, 300})},
          {"bytes", tensor_of(cpu, pattern(5))},
          {"empty", tensor_of(cpu, Bytes())}},
         stream);
  }

  [[nodiscard]] bool is_mapped() const {
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) {
      if (line.ends_with(path.native())) return true;
    }
    return false;
  }

  const TempFolder folder;
  const std::filesystem::path path = folder.path() / "model.safetensors";
  const Stream stream{Device::cpu()};
  const LoadOptions zero_copy{.read = ReadMode::ZeroCopy};
  std::vector<float> numbers = std::vector<float>(300'000);
};

TEST_F(ZeroCopy, TensorsAreTheFilesPagesUntilTheLastIsDropped) {
  std::optional<Array> kept;
  {
    const Checkpoint checkpoint = Checkpoint::open(path);
    std::size_t done = 0;
    const auto arrays = checkpoint.load(
        stream, {.read = ReadMode::ZeroCopy, .progress = [&](auto now, auto) { done = now; }});
    stream.synchronize();
    EXPECT_EQ(checkpoint.read_stats(), ReadStats{.zero_copy_bytes = 1'200'005});
    EXPECT_EQ(done, 1'200'005);
    EXPECT_EQ(read(arrays.at("bytes")), pattern(5));
    kept = arrays.at("matrix");
  }
  EXPECT_EQ(kept->to_vector<float>(), numbers);
  if (!process_status("VmRSS")) GTEST_SKIP() << "skipped: mappings cannot be listed";
  EXPECT_TRUE(is_mapped());
  kept.reset();
  while (is_mapped()) std::this_thread::yield();  // The read-ahead may still have it.
}

TEST_F(ZeroCopy, AWriteChangesNeitherTheFileNorAnotherLoad) {
  const Checkpoint checkpoint = Checkpoint::open(path);
  auto written = checkpoint.load(stream, zero_copy);
  const auto other = checkpoint.load(stream, zero_copy);
  stream.synchronize();
  const void* address = written.at("matrix").view().as_bytes().data();
  const Buffer buffer = std::move(written.at("matrix")).into_buffer();
  fill(buffer, 1, stream).synchronize();
  EXPECT_EQ(BufferView(buffer).as_bytes().data(), address);
  EXPECT_EQ(other.at("matrix").to_vector<float>(), numbers);
  EXPECT_EQ(checkpoint.load(stream).at("matrix").to_vector<float>(), numbers);
}

TEST_F(ZeroCopy, WhatIsCastCutMisalignedOrForADeviceIsCopied) {
  const Checkpoint checkpoint = Checkpoint::open(path);
  const auto last_of = [&](const Stream& on, LoadOptions options) {
    options.read = ReadMode::ZeroCopy;
    options.names = {"matrix"};
    return checkpoint.load(on, options)
        .at("matrix")
        .astype(DType::F32, on)
        .to_vector<float>()
        .back();
  };
  EXPECT_EQ(last_of(stream, {.dtype = DType::F64}), numbers.back());
  EXPECT_EQ(last_of(stream, {.slices = {{"matrix", {.stop = 1}}}}), 299);
  EXPECT_EQ(last_of(stream, {.slices = {{"matrix", {.step = -1}}}}), 299);
  EXPECT_EQ(last_of(Stream(make_test_device(Abilities::Full).device), {}), numbers.back());
  EXPECT_EQ(checkpoint.read_stats().zero_copy_bytes, 0);

  const Checkpoint odd = Checkpoint::open(folder.write(
      "odd", safetensors_file(
                 {{"a", "U16", {1}, {1, 0}}, {"b", "U8", {1}, {2}}, {"c", "U16", {1}, {3, 0}}})));
  const auto arrays = odd.load(stream, zero_copy);
  stream.synchronize();
  EXPECT_EQ(odd.read_stats(), (ReadStats{.buffered_bytes = 2, .zero_copy_bytes = 3}));
  EXPECT_EQ(arrays.at("c").to_vector<std::uint16_t>().front(), 3);
}

TEST_F(ZeroCopy, ASaveOverTheFileLeavesItsTensorsAsTheyWere) {
  const auto arrays = Checkpoint::open(path).load(stream, zero_copy);
  save(path, {{"bytes", arrays.at("bytes")}}, stream);
  EXPECT_EQ(arrays.at("matrix").to_vector<float>(), numbers);
}

TEST_F(ZeroCopy, WhatWasCutOffBeforeTheLoadIsAnError) {
  const Checkpoint checkpoint = Checkpoint::open(path);
  std::filesystem::resize_file(path, checkpoint.tensor("bytes").offset);
  const auto arrays = checkpoint.load(stream, zero_copy);
  EXPECT_TRUE(throws(ErrorCode::Io, [&] { read(arrays.at("bytes")); }, {"truncated"}));
  EXPECT_EQ(arrays.at("matrix").to_vector<float>(), numbers);
}

}  // namespace
}  // namespace ferry::testing
