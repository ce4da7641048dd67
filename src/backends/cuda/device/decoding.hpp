#pragma once

#include <array>
#include <cstdint>

#include "backends/cuda/device/elements.hpp"
#include "backends/cuda/device/parameters.hpp"
#include "encodings/e2m1.hpp"
#include "encodings/gguf_blocks.hpp"

/// The decoding kernel. Each thread decodes one weight, so the `ThreadMap` alone handles the
/// destination's slice and layout. The arithmetic is shared with the CPU's decoders.
namespace ferry::cuda {

/// The dtypes that weights can be decoded to.
using DecodedElements = ElementList<Float32, NarrowFloat<DType::BF16>, NarrowFloat<DType::F16>>;

/// The dtypes in which one-byte codes and scales can be stored.
using TermElements = ElementList<Float32, NarrowFloat<DType::BF16>, NarrowFloat<DType::F16>,
                                 NarrowFloat<DType::F8E4M3>, NarrowFloat<DType::F8E5M2>,
                                 NarrowFloat<DType::F8E4M3FNUZ>, NarrowFloat<DType::F8E5M2FNUZ>,
                                 NarrowFloat<DType::F8E8M0>, Native<DType::I8, std::int8_t, float>>;

template <class Memory>
constexpr float read_term(Memory& memory, DType dtype, std::uint64_t row, std::uint32_t index) {
  float value = 0;
  TermElements::select(dtype, [&]<class Term>(Term) {
    using Stored = typename Term::Stored;
    value = Term::widen(*memory.template reading<Stored>(row + index * sizeof(Stored)));
  });
  return value;
}

template <class Memory>
constexpr float weight_in_block(Memory& memory, std::uint32_t type, std::uint64_t row,
                                std::uint32_t column) {
  float weight = 0;
  gguf::for_each_type([&]<class Type>(Type) {
    if (Type::id != type) return;
    const std::uint64_t address = row + column / Type::weights * Type::bytes;
    const auto* block = memory.template reading<std::array<gguf::Byte, Type::bytes>>(address);
    const auto run = Type::template run<unsigned>(block->data(), column % Type::weights);
    weight = gguf::weight_of<Type>(run.codes, run.scale, run.offset);
  });
  return weight;
}

template <class Memory>
constexpr float weight_at(Memory& memory, const DecodeItem& item, std::uint32_t index) {
  using Codes = backend::QuantizedRows::Codes;
  const backend::QuantizedRows& rows = item.rows;
  const std::uint32_t row = item.columns.quotient(index);
  const std::uint32_t column = index - row * rows.columns;
  const std::uint64_t codes = item.src + std::uint64_t{row} * rows.pitch;
  if (rows.codes == Codes::GgufBlocks)
    return weight_in_block(memory, rows.gguf_type, codes, column);

  float level = 0;
  if (rows.codes == Codes::E2M1) {
    const auto* pair = memory.template reading<gguf::Byte>(codes + column / 2);
    level = encodings::e2m1_value(gguf::field<unsigned, 4>(pair, column % 2));
  } else {
    level = read_term(memory, rows.code_dtype, codes, column);
  }
  const std::uint64_t block_row = item.block_rows.quotient(row + rows.scales.rows_before);
  return level * read_term(memory, rows.scales.dtype,
                           item.src + rows.scales.offset + block_row * rows.scales.pitch,
                           item.block_columns.quotient(column + rows.scales.columns_before));
}

/// For this kernel `at.src` is not an address. It is the weight's byte offset in an imaginary f32
/// tensor, which gives the weight's index.
template <class Memory>
constexpr void process(Memory& memory, Addresses at, const DecodeItem& item) {
  const float weight = weight_at(memory, item, static_cast<std::uint32_t>(at.src / sizeof(float)));
  DecodedElements::select(item.dst, [&]<class To>(To) {
    *memory.template writing<typename To::Stored>(at.dst) = To::narrow(weight);
  });
}

}  // namespace ferry::cuda
