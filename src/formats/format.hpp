#pragma once

#include <string_view>

#include "formats/header.hpp"
#include "io/file.hpp"

namespace ferry::detail {

/// A kind of file that holds tensors.
struct Format {
  bool (*matches)(std::string_view start) noexcept;
  Header (*read_header)(const File& file);
  /// The metadata key that gives the number of files of a split model. Empty if the format has
  /// none.
  std::string_view split_count_key = {};
};

/// Recognises a file's format by its first bytes. Safetensors has no signature, so it is the
/// fallback, and its reader explains what an unknown file is.
const Format& format_of(const File& file);

/// Reads the header of a file that an index names. A format with its own splits, as GGUF has, is
/// refused.
Header read_shard_header(const File& file);

}  // namespace ferry::detail
