#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace ferry::detail {

/// A file name such as "model-00001-of-00003.safetensors".
struct ShardName {
  std::string stem;
  std::size_t number;  ///< Counted from 1.
  std::size_t count;
  std::string extension;  ///< Includes the dot.

  static std::optional<ShardName> parse(std::string_view name);
  [[nodiscard]] std::string text() const;
};

}  // namespace ferry::detail
