#include "checkpoint/zero_copy.hpp"

#include "runtime/internal.hpp"

namespace ferry::detail {

std::shared_ptr<Storage> FileMappings::map(const File& file, Range stored) {
  const auto [entry, is_new] = mappings_.try_emplace(&file);
  std::shared_ptr<FileMapping>& mapping = entry->second;
  if (is_new) mapping = FileMapping::try_map(file);
  if (!mapping) return nullptr;

  given_.emplace_back(mapping.get(), stored);
  const std::shared_ptr<Storage> storage = Internal::storage(
      BufferView::wrap(mapping->bytes().data() + stored.begin, stored.size(), mapping));
  storage->mark_file_backed();
  return storage;
}

void FileMappings::start_read_ahead(const StopToken& stop) && {
  for (const auto& [mapping, stored] : std::exchange(given_, {})) mapping->read_ahead(stored, stop);
  mappings_.clear();
}

}  // namespace ferry::detail
