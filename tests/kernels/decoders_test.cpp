// Each instruction set's decoders against the portable ones, at every length and alignment.

#include "encodings/decoders.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <random>
#include <vector>

#include <gtest/gtest.h>

namespace ferry::encodings {
namespace {

class DecoderSets : public ::testing::Test {
 protected:
  static constexpr std::size_t most = 2048;

  /// Gives `decode` each set, a destination that holds arbitrary floats, and arbitrary bytes.
  template <class Decode>
  void expect_agreement(Decode decode) {
    std::vector<float> before(most + 16);
    for (float& value : before) value = std::bit_cast<float>(static_cast<std::uint32_t>(random_()));
    std::vector<std::byte> bytes(4 * most + 4);
    for (std::byte& byte : bytes) byte = static_cast<std::byte>(random_());
    const std::size_t skew = random_() % 4;
    const auto result_of = [&](const Decoders& decoders) {
      std::vector<float> values = before;
      decode(decoders, &values[skew], &bytes[skew]);
      return values;
    };
    const auto is_same = [](float a, float b) {
      return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
    };
    const std::vector<float> expected = result_of(portable_decoders());
    for (const kernels::KernelSet& kernels : kernels::supported_kernel_sets()) {
      EXPECT_TRUE(std::ranges::equal(result_of(decoders_for(kernels)), expected, is_same))
          << kernels.name;
    }
  }

  std::vector<float> terms(std::size_t count) {
    std::vector<float> values(count);
    for (float& value : values) value = std::normal_distribution<float>()(random_);
    return values;
  }

  std::mt19937 random_{1};
};

TEST_F(DecoderSets, AgreeOnBlocks) {
  for (const detail::GgufType& type : detail::gguf_types) {
    if (portable_decoders().blocks[type.id] == nullptr) continue;
    SCOPED_TRACE(type.name);
    for (int round = 0; round < 20; ++round) {
      expect_agreement([&](const Decoders& decoders, float* dst, const std::byte* src) {
        decoders.blocks[type.id](src, dst, most);
      });
    }
  }
}

TEST_F(DecoderSets, AgreeOnFields) {
  NibbleLevels levels{};
  for (std::uint8_t& byte : levels.high) byte = static_cast<std::uint8_t>(random_());
  for (std::uint8_t& byte : levels.low) byte = static_cast<std::uint8_t>(random_());
  for (std::size_t count = 1; count < 100; ++count) {
    expect_agreement([&](const Decoders& decoders, float* dst, const std::byte* src) {
      decoders.nibbles(dst, src, count, levels);
    });
    expect_agreement([&](const Decoders& decoders, float* dst, const std::byte* src) {
      decoders.word_fields(dst, src, count, static_cast<unsigned>(count % 29), 15);
    });
  }
}

TEST_F(DecoderSets, AgreeOnRescaling) {
  constexpr std::size_t groups = 5;
  const std::vector<float> values = terms(3 * groups);
  const Affine affine{values.data(), &values[groups], &values[2 * groups]};
  std::vector<std::int32_t> group_of;
  for (std::size_t size = 1; size < 70; ++size) {
    group_of.push_back(static_cast<std::int32_t>(random_() % groups));
    const std::vector<float> levels = terms(groups * size);
    expect_agreement([&](const Decoders& decoders, float* dst, const std::byte* /*src*/) {
      std::ranges::copy(levels, dst);
      decoders.rescale(dst, groups, size, affine);
      decoders.rescale_each(dst, size, group_of.data(), affine);
    });
  }
}

}  // namespace
}  // namespace ferry::encodings
