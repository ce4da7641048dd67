#include "support/quantised_files.hpp"

#include <array>
#include <random>

#include "support/gguf_files.hpp"

namespace ferry::testing {
namespace {

Bytes arbitrary_bytes(std::size_t size) {
  std::mt19937 random(static_cast<unsigned>(size));
  Bytes bytes(size);
  for (std::uint8_t& byte : bytes) byte = static_cast<std::uint8_t>(random());
  return bytes;
}

StoredTensor arbitrary_tensor(const char* name, const char* dtype, std::size_t width,
                              const Shape& shape) {
  return {name, dtype, shape, arbitrary_bytes(shape.elements() * width)};
}

std::string of_every_gguf_type() {
  constexpr auto types = std::to_array<std::uint32_t>(
      {2, 3, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 20, 23, 34, 35, 39, 40, 41, 42});
  // This many bytes hold the blocks of a tensor of any of the types.
  constexpr std::size_t room = 2048;
  std::vector<std::string> tensors;
  tensors.reserve(types.size());
  for (const std::uint32_t type : types) {
    tensors.push_back(
        gguf_files::tensor("type " + std::to_string(type), {512, 3}, type, tensors.size() * room));
  }
  return gguf_files::gguf({}, tensors, arbitrary_bytes(types.size() * room));
}

}  // namespace

std::vector<Checkpoint> write_quantised_models(const TempFolder& folder) {
  folder.write(
      "fp8/config.json",
      R"({"quantization_config": {"quant_method": "fp8", "weight_block_size": [16, 32]}})");
  folder.write("awq/config.json",
               R"({"quantization_config": {"quant_method": "awq", "bits": 4, "group_size": 32}})");
  const std::string floats = safetensors_file({
      arbitrary_tensor("block", "F8_E4M3", 1, {37, 70}),
      arbitrary_tensor("block_scale_inv", "F32", 4, {3, 3}),
      arbitrary_tensor("channel", "F8_E5M2", 1, {5, 71}),
      arbitrary_tensor("channel_scale", "BF16", 2, {5, 1}),
      arbitrary_tensor("stack", "F8_E4M3", 1, {2, 5, 71}),
      arbitrary_tensor("stack_scale", "F16", 2, {2}),
      arbitrary_tensor("mxfp4_blocks", "U8", 1, {2, 70, 2, 16}),
      arbitrary_tensor("mxfp4_scales", "U8", 1, {2, 70, 2}),
  });
  const std::string integers = safetensors_file({
      arbitrary_tensor("awq.qweight", "I32", 4, {96, 2}),
      arbitrary_tensor("awq.qzeros", "I32", 4, {3, 2}),
      arbitrary_tensor("awq.scales", "F16", 2, {3, 16}),
  });
  return {Checkpoint::open(folder.write("model.gguf", of_every_gguf_type())),
          Checkpoint::open(folder.write("fp8/model.safetensors", floats)),
          Checkpoint::open(folder.write("awq/model.safetensors", integers))};
}

}  // namespace ferry::testing
