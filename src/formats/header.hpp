#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include <ferry/checkpoint.hpp>

namespace ferry::detail {

/// The limits on a header or an index.
inline constexpr std::uint64_t largest_header = 100'000'000;
inline constexpr std::size_t deepest_nesting = 64;

/// What one file's header says.
struct Header {
  std::vector<TensorInfo> tensors;  ///< In the order of their bytes.
  Checkpoint::Metadata metadata;
};

inline std::uint64_t little_endian(std::string_view bytes) noexcept {
  std::uint64_t value = 0;
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    value |= std::uint64_t{static_cast<unsigned char>(bytes[i])} << (8 * i);
  }
  return value;
}

class File;

/// Puts tensors in the order of their bytes. Throws `BadFormat` if two overlap.
void sort_by_offset(const File& file, std::vector<TensorInfo>& tensors);

}  // namespace ferry::detail
