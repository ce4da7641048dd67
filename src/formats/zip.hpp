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
  std::uint64_t size;  ///< Its size after inflating.
  std::uint32_t crc;
  bool is_deflated;
};

bool is_zip(std::string_view start) noexcept;

/// Lists the files in an archive, sorted by offset, and checks that they lie within it and do not
/// overlap. Throws `BadFormat`.
std::vector<ZipMember> list_zip(const File& archive);

}  // namespace ferry::detail
