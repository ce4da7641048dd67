#pragma once

#include <cstdint>

#include <ferry/dtype.hpp>

#pragma GCC visibility push(default)

namespace ferry::backend {

/// Describes how a few MiB of quantised weights are laid out, without naming the memory, for a
/// device that decodes them. The weights form a matrix, are numbered row by row, and are each
/// computed in f32.
struct QuantizedRows {
  /// Says how the quantised values, or codes, are stored.
  enum class Codes : std::uint8_t {
    GgufBlocks,  ///< GGUF's blocks of `gguf_type`, which hold their own scales.
    Bytes,       ///< Elements of `code_dtype`. A weight is its code times its scale.
    E2M1,        ///< Two 4-bit floats in each byte, the low one first, each times its scale.
  };

  /// Describes a row-major grid of scales, with one scale for each block of weights.
  struct Scales {
    DType dtype;                   ///< The type of the scales.
    std::uint32_t offset;          ///< Where the grid starts, in bytes from the first code.
    std::uint32_t pitch;           ///< The bytes from one row of the grid to the next.
    std::uint32_t block_rows;      ///< The height of a block, in weights.
    std::uint32_t block_columns;   ///< The width of a block, in weights.
    std::uint32_t rows_before;     ///< The rows of the first block that precede the first weight.
    std::uint32_t columns_before;  ///< The columns of the first block that precede that weight.
  };

  Codes codes;              ///< How the codes are stored. They come first in the memory.
  DType code_dtype;         ///< The type of the codes, for `Codes::Bytes`.
  std::uint32_t gguf_type;  ///< GGUF's number for the block type, for `Codes::GgufBlocks`.
  std::uint32_t columns;    ///< The number of weights in a row.
  std::uint32_t pitch;      ///< The bytes from one row of codes to the next.
  Scales scales;            ///< Where the scales are, unless the codes are GGUF's blocks.
};

}  // namespace ferry::backend

#pragma GCC visibility pop
