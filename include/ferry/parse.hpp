#pragma once

#include <cstddef>
#include <string_view>

#include <ferry/dtype.hpp>
#include <ferry/load_options.hpp>

#pragma GCC visibility push(default)

/// Parsers for values as people type them, in any letter case. Each throws `InvalidArgument` for
/// text that it cannot read, and says what it accepts.
namespace ferry {

/// Parses a number of bytes, such as "4096", "512MiB", "2GB" or "1.5 g", and rounds it down. "GB"
/// counts in thousands, while "GiB", "Gi" and a bare "G" count in 1024s. Throws `InvalidArgument`
/// for other text.
[[nodiscard]] std::size_t parse_size(std::string_view text);

/// Parses a dtype as this library, safetensors, NumPy or PyTorch spells it, such as "bf16",
/// "F8_E4M3" or "float32". Throws `InvalidArgument` for other text.
[[nodiscard]] DType parse_dtype(std::string_view text);

/// Parses "auto", "direct", "mapped", "buffered" or "zero-copy". Throws `InvalidArgument` for other
/// text.
[[nodiscard]] ReadMode parse_read_mode(std::string_view text);

}  // namespace ferry

#pragma GCC visibility pop
