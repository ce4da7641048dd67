#include <algorithm>

#include <ferry/mapped_file.hpp>

#include "support/checkpoint_files.hpp"

namespace ferry::testing {
namespace {

using enum ErrorCode;

class MappedFiles : public ::testing::Test {
 protected:
  const TempFolder folder;
  const std::filesystem::path path = folder.write(
      "m.safetensors", safetensors_file({{"x", "U8", {20 * MiB}, pattern(20 * MiB, 1)}}));
  const Checkpoint checkpoint = Checkpoint::open(path);
  const TensorInfo& tensor = checkpoint.tensor("x");
};

TEST_F(MappedFiles, AWriteReachesNeitherTheFileNorAnotherMapping) {
  const MappedFile one(checkpoint, 0);
  one.will_need(tensor.offset, tensor.nbytes);
  std::ranges::fill(one.bytes(), std::byte{7});
  const MappedFile other(checkpoint, 0);
  EXPECT_TRUE(
      std::ranges::equal(other.bytes().subspan(tensor.offset),
                         std::as_bytes(std::span<const std::uint8_t>(pattern(20 * MiB, 1)))));
  EXPECT_EQ(checkpoint.read_stats().zero_copy_bytes, tensor.nbytes);
}

TEST_F(MappedFiles, BytesThatAreNotThereAreRefused) {
  const MappedFile mapped(checkpoint, 0);
  std::array<std::byte, 2> room{};
  EXPECT_TRUE(throws(OutOfRange, [&] { MappedFile(checkpoint, 1); }, {"no file 1"}));
  EXPECT_TRUE(throws(OutOfRange, [&] { mapped.will_need(1, SIZE_MAX); }, {"m.safetensors"}));
  EXPECT_TRUE(
      throws(OutOfRange, [&] { checkpoint.read_file(0, mapped.bytes().size() - 1, room); }));
  std::filesystem::resize_file(path, MiB);
  EXPECT_TRUE(throws(Io, [&] { mapped.will_need(2 * MiB, 1); }, {"m.safetensors"}));
}

}  // namespace
}  // namespace ferry::testing
