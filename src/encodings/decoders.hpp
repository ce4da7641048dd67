#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "encodings/gguf_types.hpp"
#include "kernels/kernel_set.hpp"

namespace ferry::encodings {

/// Decodes whole GGUF blocks, of `weights` weights in all. ggml's decoders have this type too.
using BlockDecoder = void (*)(const void* blocks, float* dst, std::int64_t weights);

/// What each code of four bits stands for. Every one is exact in bf16.
using NibbleLevels = std::array<float, 16>;

/// Codes of four bits are decoded this many at a time.
inline constexpr std::size_t nibble_run = 32;

/// For each group of weights, the terms of `(level - zero_point) * scale + bias`.
struct Affine {
  const float* zero_points;
  const float* scales;
  const float* biases;

  [[nodiscard]] Affine operator+(std::size_t groups) const noexcept {
    return {zero_points + groups, scales + groups, biases + groups};
  }
  [[nodiscard]] float operator()(float level, std::size_t group) const noexcept {
    return (level - zero_points[group]) * scales[group] + biases[group];
  }
};

struct WordField {
  std::uint32_t addend;
  unsigned shift;
  std::uint32_t mask;
};

/// The innermost loops of decoding, for one instruction set. All accept any alignment.
struct Decoders {
  /// By the type's id. Null for one that is not described in gguf_blocks.hpp.
  std::array<BlockDecoder, detail::gguf_types.back().id + 1> blocks;
  /// The levels of `count` nibbles, of which the low one of a byte comes first.
  void (*nibbles)(float* dst, const std::byte* src, std::size_t count,
                  const NibbleLevels& levels) noexcept;
  /// `((word + addend) >> shift) & mask` for each of `count` words of 32 bits.
  void (*word_fields)(float* dst, const std::byte* src, std::size_t count,
                      WordField field) noexcept;
  /// Turns levels into weights, in place: `groups` groups of `size` each.
  void (*rescale)(float* values, std::size_t groups, std::size_t size, Affine affine) noexcept;
  /// The same for `count` levels, each of which has its group in `group_of`.
  void (*rescale_each)(float* values, std::size_t count, const std::int32_t* group_of,
                       Affine affine) noexcept;

  /// For each of `groups` groups, the sixteen weights that its codes of four bits can be.
  void (*tabulate)(float* dst, std::size_t groups, const NibbleLevels& levels,
                   Affine affine) noexcept;
  /// Looks up `groups` groups of `size` nibbles, a multiple of `nibble_run`. Each has a table of
  /// sixteen elements of two bytes.
  void (*look_up)(std::byte* dst, const std::byte* src, std::size_t groups, std::size_t size,
                  const std::byte* tables, kernels::Store store) noexcept;
};

/// The sixteen codes that the CPU's decoders take from a block at once.
using SixteenCodes [[gnu::vector_size(16)]] = std::uint8_t;

const Decoders& portable_decoders() noexcept;

/// Replaces a set's loops with ones written for vectors of that size.
template <std::size_t VectorBytes>
void add_simd_decoders(Decoders& decoders) noexcept;

/// For the same instruction set as those kernels.
Decoders decoders_for(const kernels::KernelSet& kernels) noexcept;

/// Those that go with the kernels in use.
const Decoders& host_decoders() noexcept;

}  // namespace ferry::encodings
