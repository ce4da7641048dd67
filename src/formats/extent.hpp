#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include <ferry/detail/layout.hpp>

#include "formats/header.hpp"
#include "formats/zip.hpp"
#include "io/file.hpp"

namespace ferry::detail {

/// A range of bytes in a checkpoint's file, which may be compressed or in the other byte order.
/// Such a range gets a `File` of its own that yields the plain bytes, so the pipeline needs no
/// special case. The checkpoint's file must outlive the extent.
class Extent {
 public:
  Extent(const File& file, Range range) noexcept
      : file_(&file), range_(range), origin_(range.begin) {}
  Extent(const File& archive, const ZipMember& member);

  [[nodiscard]] const File& file() const noexcept { return *file_; }
  [[nodiscard]] Range range() const noexcept { return range_; }

  /// A subrange. The caller must have checked that it lies within this extent.
  [[nodiscard]] Extent part(std::uint64_t offset, std::uint64_t size) const;
  /// The same elements in the other byte order.
  [[nodiscard]] Extent swapped(DType dtype) const;

  /// Adds a tensor to `header`. Its layout counts from the start of this extent. Throws `BadFormat`
  /// unless the tensor lies within the extent.
  void add_tensor(Header& header, std::string name, DType dtype, const Layout& layout) const;

 private:
  void use_own_file(const std::filesystem::path& name, std::shared_ptr<Source> source);

  const File* file_;
  std::shared_ptr<const File> own_file_;
  Range range_;
  std::uint64_t origin_;  // The offset in the checkpoint's file, for `TensorInfo::offset`.
};

}  // namespace ferry::detail
