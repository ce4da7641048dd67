#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include <ferry/checkpoint.hpp>

namespace ferry::detail {

/// Finds tensors by name. It is a sorted array for two reasons: a standard map's nodes take longer
/// to allocate and free than a large header takes to parse, and a hostile file could choose names
/// that collide in a hash table.
class NameTable {
 public:
  NameTable() = default;
  /// The table points into `tensors`, which must not move.
  explicit NameTable(std::span<const TensorInfo> tensors);

  /// Returns null if no tensor has that name.
  [[nodiscard]] const TensorInfo* find(std::string_view name) const noexcept;

  /// Returns two tensors that have the same name, in their original order, if there are any.
  [[nodiscard]] std::optional<std::pair<const TensorInfo*, const TensorInfo*>> find_duplicate()
      const noexcept;

 private:
  struct Entry {
    std::size_t hash;
    const TensorInfo* tensor;
  };

  std::vector<Entry> entries_;  // Sorted by hash, which is quick to compare, and then by name.
};

}  // namespace ferry::detail
