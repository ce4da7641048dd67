#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <utility>

#include <ferry/dtype.hpp>

namespace ferry::detail {

/// The dtypes, in the order in which the safetensors package stores tensors. The widest come first,
/// so that every tensor is aligned.
inline constexpr auto safetensors_dtypes = std::to_array<std::pair<std::string_view, DType>>({
    {"U64", DType::U64},
    {"I64", DType::I64},
    {"F64", DType::F64},
    {"C64", DType::C64},
    {"F32", DType::F32},
    {"U32", DType::U32},
    {"I32", DType::I32},
    {"BF16", DType::BF16},
    {"F16", DType::F16},
    {"U16", DType::U16},
    {"I16", DType::I16},
    {"F8_E5M2FNUZ", DType::F8E5M2FNUZ},
    {"F8_E4M3FNUZ", DType::F8E4M3FNUZ},
    {"F8_E8M0", DType::F8E8M0},
    {"F8_E4M3", DType::F8E4M3},
    {"F8_E5M2", DType::F8E5M2},
    {"I8", DType::I8},
    {"U8", DType::U8},
    {"F6_E3M2", DType::F6E3M2},
    {"F6_E2M3", DType::F6E2M3},
    {"F4", DType::F4},
    {"BOOL", DType::Bool},
});

inline std::optional<DType> safetensors_dtype(std::string_view name) {
  for (const auto& [spelling, dtype] : safetensors_dtypes) {
    if (spelling == name) return dtype;
  }
  return std::nullopt;
}

/// Empty for a dtype that the format lacks.
inline std::string_view safetensors_name(DType wanted) {
  for (const auto& [spelling, dtype] : safetensors_dtypes) {
    if (dtype == wanted) return spelling;
  }
  return {};
}

}  // namespace ferry::detail
