// Each instruction set's decoders against the portable ones, at every length and alignment.

#include "encodings/decoders.hpp"

#include <algorithm>
#include <array>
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

  const NibbleLevels levels{0, 1, -2, 3, 0.5, 5, 6, 7, -0.0F, 9, 10, 96, 12, 13, 14, 0x1p-100F};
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
  for (std::size_t count = 1; count < 600; count += 1 + count / 70) {
    expect_agreement([&](const Decoders& decoders, float* dst, const std::byte* src) {
      decoders.nibbles(dst, src, count, levels);
    });
    expect_agreement([&](const Decoders& decoders, float* dst, const std::byte* src) {
      decoders.word_fields(dst, src, count, {0x1111'1111, static_cast<unsigned>(count % 29), 15});
    });
  }
}

TEST_F(DecoderSets, AgreeOnLookups) {
  for (const kernels::Store store : {kernels::Store::Cached, kernels::Store::Streaming}) {
    for (std::size_t size = nibble_run; size < 200; size += nibble_run) {
      expect_agreement([&](const Decoders& decoders, float* dst, const std::byte* src) {
        alignas(kernels::cache_line) std::array<std::byte, most> found{};
        const std::size_t skew = size % 64 / 16;
        decoders.look_up(&found[skew], src, 3, size, src + 1000, store);
        for (const std::byte byte : found) *dst++ = std::to_integer<std::uint8_t>(byte);
      });
    }
  }
}

TEST_F(DecoderSets, AgreeOnRescaling) {
  constexpr std::size_t groups = 5;
  const std::vector<float> values = terms(3 * groups);
  const Affine affine{values.data(), &values[groups], &values[2 * groups]};
  std::vector<std::int32_t> group_of;
  for (std::size_t size = 1; size < 70; ++size) {
    group_of.push_back(static_cast<std::int32_t>(random_() % groups));
    const std::vector<float> unscaled = terms(groups * size);
    expect_agreement([&](const Decoders& decoders, float* dst, const std::byte* /*src*/) {
      std::ranges::copy(unscaled, dst);
      decoders.rescale(dst, groups, size, affine);
      decoders.rescale_each(dst, size, group_of.data(), affine);
      decoders.tabulate(dst + groups * size, groups, levels, affine);
    });
  }
}

}  // namespace
}  // namespace ferry::encodings
