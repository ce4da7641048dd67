#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "io/file.hpp"

namespace ferry::detail {

inline constexpr std::size_t most_zip_members = 200'000;

struct ZipMember {
  std::string name;
  Range stored;        ///< Its bytes in the archive.
  std::uint64_t size;  ///< Once they are inflated.
  std::uint32_t crc;
  bool is_deflated;
};

bool is_zip(std::string_view start) noexcept;

/// The files in an archive, in the order of their bytes, which lie within it and do not overlap.
/// Throws `BadFormat`.
std::vector<ZipMember> list_zip(const File& archive);

}  // namespace ferry::detail
