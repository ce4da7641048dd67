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

/// A run of bytes that a checkpoint's file holds, perhaps compressed or in the other byte order.
/// One that is not there verbatim has a `File` of its own, so that the pipeline reads it as any
/// other. The checkpoint's file must outlive it.
class Extent {
 public:
  Extent(const File& file, Range range) noexcept
      : file_(&file), range_(range), origin_(range.begin) {}
  Extent(const File& archive, const ZipMember& member);

  [[nodiscard]] const File& file() const noexcept { return *file_; }
  [[nodiscard]] Range range() const noexcept { return range_; }

  /// The caller has checked that it lies within.
  [[nodiscard]] Extent part(std::uint64_t offset, std::uint64_t size) const;
  /// The same elements in the other byte order.
  [[nodiscard]] Extent swapped(DType dtype) const;

  /// Lists a tensor whose layout counts from the start of these bytes. Throws `BadFormat` unless it
  /// lies within them.
  void add_tensor(Header& header, std::string name, DType dtype, const Layout& layout) const;

 private:
  void stand_in(const std::filesystem::path& name, std::shared_ptr<Source> source);

  const File* file_;
  std::shared_ptr<const File> own_file_;
  Range range_;
  std::uint64_t origin_;  // In the checkpoint's file.
};

}  // namespace ferry::detail
