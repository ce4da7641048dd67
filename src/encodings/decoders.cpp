#include "encodings/decoders.hpp"

#include <algorithm>
#include <cstring>

#include "encodings/gguf_blocks.hpp"
#include "kernels/machine.hpp"

namespace ferry::encodings {
namespace {

template <class Type>
void decode_blocks(const void* blocks, float* dst, std::int64_t weights) {
  constexpr auto listed = *std::ranges::find(detail::gguf_types, Type::id, &detail::GgufType::id);
  static_assert(listed.block_elements == Type::weights && listed.block_bytes == Type::bytes);

  const auto* block = static_cast<const gguf::Byte*>(blocks);
  for (const float* const end = dst + weights; dst != end; block += Type::bytes) {
    for (unsigned i = 0; i < Type::weights; i += sizeof(SixteenCodes)) {
      const auto [codes, scale, offset] = Type::template run<SixteenCodes>(block, i);
      for (unsigned lane = 0; lane < sizeof codes; ++lane) {
        *dst++ = gguf::weight_of<Type>(codes[lane], scale, offset);
      }
    }
  }
}

unsigned nibble_at(const std::byte* bytes, std::size_t index) noexcept {
  return std::to_integer<unsigned>(bytes[index / 2]) >> (index % 2 * 4) & 15U;
}

void nibbles(float* dst, const std::byte* src, std::size_t count,
             const NibbleLevels& levels) noexcept {
  for (std::size_t i = 0; i < count; ++i) dst[i] = levels[nibble_at(src, i)];
}

void word_fields(float* dst, const std::byte* src, std::size_t count, WordField field) noexcept {
  for (std::size_t i = 0; i < count; ++i) {
    std::uint32_t word = 0;
    std::memcpy(&word, src + i * sizeof word, sizeof word);
    const std::uint32_t code = (word + field.addend) >> field.shift & field.mask;
    dst[i] = static_cast<float>(static_cast<std::int32_t>(code));
  }
}

void rescale(float* __restrict values, std::size_t groups, std::size_t size,
             Affine affine) noexcept {
  for (std::size_t group = 0; group < groups; ++group, values += size) {
    for (std::size_t i = 0; i < size; ++i) values[i] = affine(values[i], group);
  }
}

void rescale_each(float* values, std::size_t count, const std::int32_t* group_of,
                  Affine affine) noexcept {
  for (std::size_t i = 0; i < count; ++i) {
    values[i] = affine(values[i], static_cast<std::size_t>(group_of[i]));
  }
}

void tabulate(float* __restrict dst, std::size_t groups, const NibbleLevels& levels,
              Affine affine) noexcept {
  for (std::size_t group = 0; group < groups; ++group) {
    for (const float level : levels) *dst++ = affine(level, group);
  }
}

void look_up(std::byte* dst, const std::byte* src, std::size_t groups, std::size_t size,
             const std::byte* tables, kernels::Store /*store*/) noexcept {
  constexpr std::size_t width = 2;
  for (std::size_t group = 0; group < groups; ++group, src += size / 2, tables += 16 * width) {
    for (std::size_t i = 0; i < size; ++i, dst += width) {
      std::memcpy(dst, tables + nibble_at(src, i) * width, width);
    }
  }
}

}  // namespace

const Decoders& portable_decoders() noexcept {
  static constexpr Decoders portable = [] {
    Decoders decoders{{}, nibbles, word_fields, rescale, rescale_each, tabulate, look_up};
    gguf::for_each_type([&]<class Type>(Type) { decoders.blocks[Type::id] = decode_blocks<Type>; });
    return decoders;
  }();
  return portable;
}

Decoders decoders_for([[maybe_unused]] const kernels::KernelSet& kernels) noexcept {
  Decoders decoders = portable_decoders();
#if defined(FERRY_HAS_HIGHWAY) && defined(__x86_64__)
  if (kernels.vector_bytes == 32) add_simd_decoders<32>(decoders);
  if (kernels.vector_bytes == 64) add_simd_decoders<64>(decoders);
#elif defined(FERRY_HAS_HIGHWAY)
  if (kernels.vector_bytes == 16) add_simd_decoders<16>(decoders);
#endif
  return decoders;
}

const Decoders& host_decoders() noexcept {
  static const Decoders decoders = decoders_for(*kernels::Machine::host().kernels);
  return decoders;
}

}  // namespace ferry::encodings
