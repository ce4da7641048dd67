#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "formats/header.hpp"
#include "io/file.hpp"

namespace ferry::detail {

/// Reads a binary header from start to end, in few requests. Every count is checked against both
/// the file's size and the limit on headers before it is used. Its methods throw `BadFormat`.
class HeaderReader {
 public:
  /// `subject` names the bytes of `range` in error messages.
  HeaderReader(const File& file, Range range, const char* subject = "the header");
  explicit HeaderReader(const File& file) : HeaderReader(file, {0, file.size()}) {}

  [[nodiscard]] std::uint64_t position() const noexcept { return position_; }

  /// Throws unless `items` items of `each` bytes fit in the rest of the range.
  void expect(std::uint64_t items, std::size_t each) const;
  /// Returns the next `size` bytes, which are valid until the next call.
  std::string_view take(std::uint64_t size);
  /// Reads an unsigned little-endian number of `size` bytes.
  std::uint64_t number(std::size_t size) { return little_endian(take(size)); }

  template <class... Pieces>
  [[noreturn]] void refuse(const Pieces&... reason) const {
    fail_on(file_.path(), ErrorCode::BadFormat, reason...);
  }

 private:
  const File& file_;
  const Range range_;
  const char* const subject_;
  std::string window_;
  std::uint64_t window_start_ = 0;
  std::uint64_t position_;
};

}  // namespace ferry::detail
