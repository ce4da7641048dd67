#pragma once

#include <cstdint>

#include <ferry/dtype.hpp>

#pragma GCC visibility push(default)

namespace ferry::backend {

/// A few MiB of quantised weights, apart from the memory that they lie in. Each is worked out in
/// f32, and they are numbered row by row. Offsets and pitches count bytes.
struct QuantisedRows {
  enum class Codes : std::uint8_t {
    GgufBlocks,  ///< Of `gguf_type`, which hold their own scales.
    Bytes,       ///< Elements of `code_dtype`, each times its scale.
    E2M1,        ///< Two 4-bit floats in a byte, the low one first, each times its scale.
  };

  /// A row-major grid, with one for each block of weights.
  struct Scales {
    DType dtype;
    std::uint32_t offset;
    std::uint32_t pitch;
    std::uint32_t block_rows;
    std::uint32_t block_columns;
    std::uint32_t rows_before;  ///< How far into its block the first weight lies.
    std::uint32_t columns_before;
  };

  Codes codes;
  DType code_dtype;
  std::uint32_t gguf_type;
  std::uint32_t columns;
  std::uint32_t pitch;  ///< Of the codes, which come first.
  Scales scales;
};

}  // namespace ferry::backend

#pragma GCC visibility pop
