#include "pager/spill_file.hpp"

#include <algorithm>
#include <iterator>

namespace ferry::detail {

std::filesystem::path SpillFile::default_folder() {
  std::error_code error;
  std::filesystem::path folder = std::filesystem::temp_directory_path(error);
  if (error) fail(ErrorCode::Io, "there is no temporary folder to spill to: ", error.message());
  return folder;
}

SpillFile::SpillFile(const std::filesystem::path& folder)
    : descriptor_(std::make_shared<Descriptor>(Descriptor::nameless(folder))),
      file_(folder, std::make_shared<LocalSource>(descriptor_, folder)) {}

std::uint64_t SpillFile::allocate(std::size_t size) {
  const auto gap = std::ranges::find_if(gaps_, [size](auto entry) { return entry.second >= size; });
  if (gap == gaps_.end()) return std::exchange(end_, end_ + size);
  const std::uint64_t offset = gap->first + (gap->second -= size);
  if (gap->second == 0) gaps_.erase(gap);
  return offset;
}

void SpillFile::free(std::uint64_t offset, std::size_t size) noexcept {
  if (const auto next = gaps_.find(offset + size); next != gaps_.end()) {
    size += next->second;
    gaps_.erase(next);
  }
  if (const auto after = gaps_.lower_bound(offset); after != gaps_.begin()) {
    auto& [start, length] = *std::prev(after);
    if (start + length == offset) {
      length += size;
      return;
    }
  }
  attempt([&] { gaps_.emplace(offset, size); });  // Otherwise the room goes unused.
}

}  // namespace ferry::detail
