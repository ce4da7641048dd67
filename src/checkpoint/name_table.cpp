#include "checkpoint/name_table.hpp"

#include <algorithm>
#include <functional>
#include <tuple>

namespace ferry::detail {

NameTable::NameTable(std::span<const TensorInfo> tensors) {
  entries_.reserve(tensors.size());
  for (const TensorInfo& tensor : tensors) {
    entries_.push_back({std::hash<std::string_view>()(tensor.name), &tensor});
  }
  std::ranges::sort(entries_, {}, [](const Entry& entry) {
    return std::tie(entry.hash, entry.tensor->name, entry.tensor);
  });
}

const TensorInfo* NameTable::find(std::string_view name) const noexcept {
  const std::size_t hash = std::hash<std::string_view>()(name);
  const auto found = std::ranges::partition_point(entries_, [&](const Entry& entry) {
    return entry.hash == hash ? entry.tensor->name < name : entry.hash < hash;
  });
  return found != entries_.end() && found->tensor->name == name ? found->tensor : nullptr;
}

std::optional<std::pair<const TensorInfo*, const TensorInfo*>> NameTable::find_duplicate()
    const noexcept {
  const auto first = std::ranges::adjacent_find(entries_, [](const Entry& one, const Entry& next) {
    return one.hash == next.hash && one.tensor->name == next.tensor->name;
  });
  if (first == entries_.end()) return std::nullopt;
  return std::pair(first[0].tensor, first[1].tensor);
}

}  // namespace ferry::detail
