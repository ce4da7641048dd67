#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "support/support.hpp"

/// Builders for the parts of a GGUF file, which need not be valid.
namespace ferry::testing::gguf_files {

inline std::string number(std::uint64_t value, unsigned size) {
  std::string bytes;
  for (unsigned i = 0; i < size; ++i) bytes += static_cast<char>(value >> (8 * i));
  return bytes;
}

inline std::string text(const std::string& value) { return number(value.size(), 8) + value; }

inline std::string entry(const std::string& key, std::uint32_t type, const std::string& value) {
  return text(key) + number(type, 4) + value;
}

/// Encodes a tensor's description. The extents are listed innermost first.
inline std::string tensor(const std::string& name, const std::vector<std::uint64_t>& extents,
                          std::uint32_t type, std::uint64_t offset) {
  std::string bytes = text(name) + number(extents.size(), 4);
  for (const std::uint64_t extent : extents) bytes += number(extent, 8);
  return bytes + number(type, 4) + number(offset, 8);
}

inline std::string gguf(const std::vector<std::string>& entries,
                        const std::vector<std::string>& tensors, const Bytes& data = {},
                        std::uint32_t version = 3) {
  std::string file =
      "GGUF" + number(version, 4) + number(tensors.size(), 8) + number(entries.size(), 8);
  for (const auto* parts : {&entries, &tensors}) {
    for (const std::string& part : *parts) file += part;
  }
  if (!data.empty()) file.resize((file.size() + 31) / 32 * 32);
  return file.append(data.begin(), data.end());
}

}  // namespace ferry::testing::gguf_files
