#include "element_types.hpp"

#include <algorithm>
#include <array>
#include <bit>

namespace ferry::python {
namespace {

static_assert(std::endian::native == std::endian::little);

struct Spelling {
  DType dtype;
  DLDataType dlpack;
  const char* format = nullptr;
};

constexpr auto spellings = std::to_array<Spelling>({
    {DType::F32, {kDLFloat, 32, 1}, "f"},
    {DType::BF16, {kDLBfloat, 16, 1}},
    {DType::F16, {kDLFloat, 16, 1}, "e"},
    {DType::F64, {kDLFloat, 64, 1}, "d"},
    {DType::Bool, {kDLBool, 8, 1}, "?"},
    {DType::U8, {kDLUInt, 8, 1}, "B"},
    {DType::I8, {kDLInt, 8, 1}, "b"},
    {DType::U16, {kDLUInt, 16, 1}, "H"},
    {DType::I16, {kDLInt, 16, 1}, "h"},
    {DType::U32, {kDLUInt, 32, 1}, "I"},
    {DType::I32, {kDLInt, 32, 1}, "i"},
    {DType::U64, {kDLUInt, 64, 1}, "L"},
    {DType::I64, {kDLInt, 64, 1}, "l"},
    {DType::C64, {kDLComplex, 64, 1}, "Zf"},
    {DType::C128, {kDLComplex, 128, 1}, "Zd"},
    {DType::F8E4M3, {kDLFloat8_e4m3fn, 8, 1}},
    {DType::F8E5M2, {kDLFloat8_e5m2, 8, 1}},
    {DType::F8E4M3FNUZ, {kDLFloat8_e4m3fnuz, 8, 1}},
    {DType::F8E5M2FNUZ, {kDLFloat8_e5m2fnuz, 8, 1}},
    {DType::F8E8M0, {kDLFloat8_e8m0fnu, 8, 1}},
    {DType::F6E2M3, {kDLFloat6_e2m3fn, 6, 1}},
    {DType::F6E3M2, {kDLFloat6_e3m2fn, 6, 1}},
    {DType::F4, {kDLFloat4_e2m1fn, 4, 1}},
    {DType::F4, {kDLFloat4_e2m1fn, 4, 2}},
});
static_assert(sizeof(long) == 8, "the formats of the 64-bit integers are those of long");

std::optional<DLDataTypeCode> kind_of(std::string_view format) noexcept {
  const auto is_one_of = [&](std::string_view letters) {
    return format.size() == 1 && letters.find(format.front()) != std::string_view::npos;
  };
  if (is_one_of("efd")) return kDLFloat;
  if (is_one_of("bhilqn")) return kDLInt;
  if (is_one_of("BHILQNc")) return kDLUInt;
  if (format == "?") return kDLBool;
  if (format == "Zf" || format == "Zd") return kDLComplex;
  if (format == "bfloat16") return kDLBfloat;  // Only MLX uses this format.
  return std::nullopt;
}

}  // namespace

std::optional<DLDataType> to_dlpack(DType dtype) noexcept {
  const auto* found = std::ranges::find(spellings, dtype, &Spelling::dtype);
  return found == spellings.end() ? std::nullopt : std::optional(found->dlpack);
}

std::optional<DType> from_dlpack(DLDataType type) noexcept {
  const auto* found = std::ranges::find_if(spellings, [type](const Spelling& spelling) {
    const auto [code, bits, lanes] = spelling.dlpack;
    return code == type.code && bits == type.bits && lanes == type.lanes;
  });
  return found == spellings.end() ? std::nullopt : std::optional(found->dtype);
}

const char* to_format(DType dtype) noexcept {
  const auto* found = std::ranges::find(spellings, dtype, &Spelling::dtype);
  return found == spellings.end() ? nullptr : found->format;
}

std::optional<DLDataType> format_to_dlpack(std::string_view format,
                                           std::size_t item_size) noexcept {
  constexpr std::string_view native_orders = "@=<";
  if (format.find_first_of(native_orders) == 0) format.remove_prefix(1);
  const std::optional<DLDataTypeCode> kind = kind_of(format);
  if (!kind || item_size == 0 || item_size > 16) return std::nullopt;
  return DLDataType{static_cast<std::uint8_t>(*kind), static_cast<std::uint8_t>(8 * item_size), 1};
}

}  // namespace ferry::python
