#include <filesystem>
#include <vector>

#include <unistd.h>

#include "public_names.hpp"

namespace public_names {
namespace {

// It runs before `main`, whose file stays as it was released.
[[maybe_unused]] const bool stands_under_libraries = []() noexcept {
  const ferry::Stream stream(ferry::Device::cpu());
  const ferry::TypedBuffer<std::uint8_t> three(stream.device(), 3);
  ferry::fill(three, std::uint8_t{7}, stream);
  const auto path = std::filesystem::temp_directory_path() / ("names" + std::to_string(getpid()));
  const ferry::SaveOptions saving{
      .only_this_file = true, .flush = false, .keep_empty_metadata = true};
  ferry::save(path, {{"x", three}}, stream, saving);
  const auto checkpoint = ferry::Checkpoint::open(path, {.only_safetensors = true});
  std::filesystem::remove(path);
  checkpoint.check_complete();
  check(checkpoint.warnings().empty());

  std::vector<std::byte> file;
  const auto allocate = [&](std::size_t size) {
    return (file = std::vector<std::byte>(size)).data();
  };
  ferry::serialize({{"x", three}}, allocate, stream, saving);
  const ferry::MappedFile mapped(checkpoint, 0);
  mapped.will_need(0, 1);
  check(std::ranges::equal(mapped.bytes(), file) && prints(mapped));
  check(mapped.view().as_bytes().data() == mapped.bytes().data());
  checkpoint.read_file(0, checkpoint.tensor("x").offset, std::span(file).first(1));
  check(file.front() == std::byte{7});

  const ferry::Slice last = ferry::Slice::shard(0, 1, 2);
  const auto arrays = checkpoint.load(stream, {.slices = {{"x", last}}});
  check(last.rank == 1 && last.ranks == 2 && ferry::find_tensor(arrays, "x").shape()[0] == 1);
  check(throws(ferry::ErrorCode::InvalidArgument, [&] { return find_tensor(arrays, "y"); }));
  stream.synchronize();
  return true;
}();

}  // namespace
}  // namespace public_names
