// A device must decode to the CPU's bits. tests/encodings compares those with their makers'.

#include <bit>
#include <cmath>

#include "conformance/fixture.hpp"
#include "support/quantised_files.hpp"

namespace ferry::conformance {
namespace {

/// As f32, with one NaN for all.
std::vector<std::uint32_t> weight_bits(const BufferView& weights) {
  std::vector<float> values(weights.shape()->elements());
  const Bytes bytes = read(weights);
  const Stream stream(Device::cpu());
  copy(BufferView::wrap(std::span(values)),
       BufferView::wrap(bytes.data(), bytes.size()).typed(*weights.dtype()), stream)
      .synchronize();
  std::vector<std::uint32_t> bits;
  bits.reserve(values.size());
  for (const float value : values) {
    bits.push_back(std::isnan(value) ? UINT32_MAX : std::bit_cast<std::uint32_t>(value));
  }
  return bits;
}

}  // namespace

TEST_P(Decoding, EveryEncodingGivesTheCpusBits) {
  const TempFolder folder;
  const Stream on_cpu(cpu);
  for (const Checkpoint& checkpoint : write_quantised_models(folder)) {
    for (const DType dtype : {DType::F32, DType::BF16, DType::F16, DType::F64}) {
      const LoadOptions options{.dtype = dtype, .dequantize = true};
      const Checkpoint::Arrays expected = checkpoint.load(on_cpu, options);
      for (const auto& [name, array] : checkpoint.load(stream, options)) {
        EXPECT_EQ(array.dtype(), dtype);
        EXPECT_TRUE(weight_bits(array) == weight_bits(expected.at(name)))
            << name << " as " << dtype;
      }
    }
  }
}

TEST_P(Decoding, ARegionGoesIntoAnyLayout) {
  const TempFolder folder;
  const Stream on_cpu(cpu);
  for (const Checkpoint& checkpoint : write_quantised_models(folder)) {
    for (const auto& [name, whole] :
         checkpoint.load(on_cpu, {.dtype = DType::F32, .dequantize = true})) {
      const BufferView expected = whole.view().sliced(-2, 1, std::nullopt).sliced(-1, 68, 34, -3);
      const Shape shape = *expected.shape();
      const BufferView dst = tensor(std::vector<float>(shape.elements()), shape)
                                 .sliced(-2, std::nullopt, std::nullopt, -1);
      checkpoint.load_into(name, dst, stream,
                           {.regions = {{name, {{-2, 1}, {-1, 68, 34, -3}}}}, .dequantize = true});
      EXPECT_TRUE(weight_bits(dst) == weight_bits(expected)) << name;
    }
  }
}

TEST_P(Decoding, APagerDecodesFromWhatItKeptOnTheHost) {
  const TempFolder folder;
  const Checkpoint checkpoint = write_quantised_models(folder)[1];
  const LoadOptions options{.dequantize = true};
  const Checkpoint::Arrays expected = checkpoint.load(Stream(cpu), options);
  const Pager pager(device, {.device_budget = 18'000, .host_budget = 1 * MiB});
  for (const auto& [name, array] : expected) pager.add(name, checkpoint, {name}, options);

  std::size_t decoded_bytes = 0;
  for (int round = 0; round < 3; ++round) {
    for (const auto& [name, array] : expected) {
      EXPECT_TRUE(weight_bits(pager.acquire(name, stream).view()) == weight_bits(array)) << name;
      if (round == 0) decoded_bytes += array.view().size();
    }
  }
  const PagerStats stats = pager.stats();
  EXPECT_GT(stats.bytes_to_device, 2 * decoded_bytes);
  EXPECT_EQ(stats.bytes_from_disk, stats.host_bytes);
  EXPECT_LT(stats.host_bytes, decoded_bytes / 2);
}

TEST_P(Decoding, APagerJoinsPartsAndKeepsThemAllEncoded) {
  const TempFolder folder;
  const Checkpoint checkpoint = write_quantised_models(folder)[1];
  const LoadOptions options{.dequantize = true};
  std::vector<GroupPart> parts;
  std::vector<std::uint32_t> expected;
  for (const auto& [name, array] : checkpoint.load(Stream(cpu), options)) {
    parts.push_back({"", name, {{0, 1}}});
    std::ranges::copy(weight_bits(array.view().sliced(0, 1, std::nullopt)),
                      std::back_inserter(expected));
  }
  ASSERT_GT(parts.size(), 1);
  const Pager pager(device, {.device_budget = 2 * expected.size(),
                             .host_budget = 1 * MiB,
                             .policy = PagerPolicy::Recency});
  pager.add_joined("joined", checkpoint, parts, options);
  pager.add("other", {expected.size()}, DType::BF16);
  for (int round = 0; round < 2; ++round) {
    EXPECT_TRUE(weight_bits(pager.acquire("joined", stream).view()) == expected);
    pager.acquire("other", stream, LeaseMode::ReadOnly).release();
  }
  EXPECT_EQ(pager.stats().bytes_to_device, 4 * expected.size());
  EXPECT_LT(pager.stats().bytes_from_disk, 2 * expected.size());
}

FERRY_RUN_ON_SUBJECTS(Decoding);

}  // namespace ferry::conformance
