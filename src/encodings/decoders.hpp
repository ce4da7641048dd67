#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "encodings/gguf_types.hpp"
#include "kernels/kernel_set.hpp"

namespace ferry::encodings {

/// Decodes whole GGUF blocks, of `weights` weights in all. ggml's decoders have this type too.
using BlockDecoder = void (*)(const void* blocks, float* dst, std::int64_t weights);

/// The value of each 4-bit code. All are exact in bf16.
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
  /// Indexed by GGUF type id. Null for a type that gguf_blocks.hpp does not describe.
  std::array<BlockDecoder, detail::gguf_types.back().id + 1> blocks;
  /// Writes the levels of `count` nibbles. The low nibble of each byte comes first.
  void (*nibbles)(float* dst, const std::byte* src, std::size_t count,
                  const NibbleLevels& levels) noexcept;
  /// `((word + addend) >> shift) & mask` for each of `count` words of 32 bits.
  void (*word_fields)(float* dst, const std::byte* src, std::size_t count,
                      WordField field) noexcept;
  /// Turns levels into weights in place, for `groups` groups of `size` values each.
  void (*rescale)(float* values, std::size_t groups, std::size_t size, Affine affine) noexcept;
  /// Like `rescale`, for `count` levels whose groups are given one by one in `group_of`.
  void (*rescale_each)(float* values, std::size_t count, const std::int32_t* group_of,
                       Affine affine) noexcept;

  /// For each of `groups` groups, writes the sixteen weights that its 4-bit codes can decode to.
  void (*tabulate)(float* dst, std::size_t groups, const NibbleLevels& levels,
                   Affine affine) noexcept;
  /// Decodes `groups` groups of `size` nibbles by table. `size` is a multiple of `nibble_run`, and
  /// each group has a table of sixteen 2-byte elements.
  void (*look_up)(std::byte* dst, const std::byte* src, std::size_t groups, std::size_t size,
                  const std::byte* tables, kernels::Store store) noexcept;
};

/// The sixteen codes that the CPU's decoders take from a block at once.
using SixteenCodes [[gnu::vector_size(16)]] = std::uint8_t;

const Decoders& portable_decoders() noexcept;

/// Replaces the loops in `decoders` with those written for vectors of `VectorBytes` bytes.
template <std::size_t VectorBytes>
void add_simd_decoders(Decoders& decoders) noexcept;

/// Returns the decoders for the instruction set that `kernels` uses.
Decoders decoders_for(const kernels::KernelSet& kernels) noexcept;

/// Returns the decoders that match this machine's kernels.
const Decoders& host_decoders() noexcept;

}  // namespace ferry::encodings
