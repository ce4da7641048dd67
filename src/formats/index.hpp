#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/file.hpp"

namespace ferry::detail {

/// What follows a checkpoint's file name in the name of its index.
inline constexpr std::string_view index_suffix = ".index.json";

/// Which shard holds each tensor.
struct Index {
  std::vector<std::string> shards;  ///< Sorted, and relative to the index's folder.
  std::map<std::string, std::size_t> shard_of;
};

/// Returns nothing if the file does not start as a JSON object does. Throws `BadFormat` if it does,
/// but is not a valid index.
std::optional<Index> read_index(const File& file);

/// The JSON of an index whose tensors have `total_size` bytes.
std::string format_index(const Index& index, std::size_t total_size);

}  // namespace ferry::detail
