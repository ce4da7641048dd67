#include <ferry/mapped_file.hpp>

#include "checkpoint/catalog.hpp"
#include "checkpoint/file_mapping.hpp"
#include "runtime/internal.hpp"

namespace ferry {

using namespace detail;

MappedFile::MappedFile(const Checkpoint& checkpoint, std::size_t file)
    : checkpoint_(checkpoint), file_(file) {
  const File& stored = Internal::catalog(checkpoint)->file(file, {});
  mapping_ = FileMapping::try_map(stored);
  if (!mapping_) fail_on(stored.path(), ErrorCode::Unsupported, "it cannot be mapped");
}

std::span<std::byte> MappedFile::bytes() const { return alive(mapping_, "MappedFile").bytes(); }

BufferView MappedFile::view() const {
  return BufferView::wrap(bytes().data(), bytes().size(), mapping_);
}

void MappedFile::will_need(std::uint64_t offset, std::size_t size) const {
  const Range stored{offset, offset + size};
  const File& file = Internal::catalog(checkpoint_)->file(file_, stored);
  file.local()->check_unchanged(stored.end);
  file.counters().zero_copy += size;
  mapping_->read_ahead_and_beyond(stored);
}

std::string to_string(const MappedFile& file) {
  return describe("MappedFile", [&] { return concat(file.bytes().size(), " bytes"); });
}

}  // namespace ferry
