#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "formats/gguf.hpp"
#include "formats/safetensors.hpp"

namespace ferry::detail {

/// A kind of file that holds tensors.
struct Format {
  bool (*matches)(std::string_view start) noexcept;
  Header (*read_header)(const File& file);
  /// The key in its metadata that says how many files the model is split into, if it has one.
  std::string_view split_count_key;
};

/// Safetensors has no signature, so it comes last. Its reader says what any other file is.
inline constexpr std::array formats{
    Format{is_gguf, read_gguf_header, "split.count"},
    Format{[](std::string_view /*start*/) noexcept { return true; }, read_safetensors_header, ""}};

inline const Format& format_of(const File& file) {
  return *std::ranges::find_if(formats,
                               [&](const Format& one) { return one.matches(file.start()); });
}

}  // namespace ferry::detail
