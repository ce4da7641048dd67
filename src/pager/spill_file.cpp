#include "pager/spill_file.hpp"

#include <algorithm>
#include <cerrno>
#include <iterator>

#include <fcntl.h>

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

void SpillFile::check_written() const {
#ifdef __linux__
  const std::lock_guard lock(mutex_);
  // This call reports errors of the whole file, whatever the range. It writes nothing.
  if (write_error_ == 0 &&
      ::sync_file_range(descriptor_->number(), 0, 1, SYNC_FILE_RANGE_WAIT_BEFORE) != 0 &&
      (errno == EIO || errno == ENOSPC || errno == EDQUOT)) {
    write_error_ = errno;
  }
  if (write_error_ != 0) fail_to("keep what was spilled there", file_.path(), write_error_);
#endif
}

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
  attempt([&] { gaps_.emplace(offset, size); });  // On failure, the gap is merely never reused.
}

}  // namespace ferry::detail
