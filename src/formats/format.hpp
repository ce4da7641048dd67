#pragma once

#include <string_view>

#include "formats/header.hpp"
#include "io/file.hpp"

namespace ferry::detail {

/// A kind of file that holds tensors.
struct Format {
  bool (*matches)(std::string_view start) noexcept;
  Header (*read_header)(const File& file);
  /// The key in its metadata that says how many files the model is split into, if it has one.
  std::string_view split_count_key = {};
};

/// Safetensors has no signature, so it stands for any other file. Its reader says what that is.
const Format& format_of(const File& file);

/// Of a file that an index names, which is in any format but one that splits itself.
Header read_shard_header(const File& file);

}  // namespace ferry::detail
