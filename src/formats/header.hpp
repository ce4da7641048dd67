#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <ferry/checkpoint.hpp>
#include <ferry/detail/layout.hpp>

namespace ferry::detail {

/// The limits on a header or an index.
inline constexpr std::uint64_t largest_header = 100'000'000;
inline constexpr std::size_t deepest_nesting = 64;

class File;

/// Where the elements of a tensor are, if it is not stored verbatim.
struct Placement {
  /// Yields the bytes after inflating or byte-swapping them. Null if they need neither.
  std::shared_ptr<const File> file;
  std::uint64_t offset;
  Strides strides;  ///< In elements. None is negative.
};

/// What one file's header says.
struct Header {
  std::vector<TensorInfo> tensors;  ///< In the order of their bytes.
  Checkpoint::Metadata metadata;
  Checkpoint::TypedMetadata typed_metadata = {};  ///< The values that are not strings.
  std::map<std::string, Placement, std::less<>> placements = {};
  std::vector<std::string> warnings = {};
};

inline std::uint64_t little_endian(std::string_view bytes) noexcept {
  std::uint64_t value = 0;
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    value |= std::uint64_t{static_cast<unsigned char>(bytes[i])} << (8 * i);
  }
  return value;
}

/// Rethrows `cause` as `BadFormat` about `file`, with `context` before its message. `Io` and
/// `Cancelled` are rethrown unchanged, since they say nothing about the contents.
[[noreturn]] void refuse_contents(const File& file, const Error& cause,
                                  std::string_view context = "");

/// Puts tensors in the order of their bytes. Throws `BadFormat` if two overlap.
void sort_by_offset(const File& file, std::vector<TensorInfo>& tensors);

}  // namespace ferry::detail
