#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "formats/header.hpp"
#include "io/file.hpp"

namespace ferry::detail {

/// Reads a binary header from start to end, in few requests. No count is trusted before it is known
/// to fit both the file and the limit on headers. It throws `BadFormat`.
class HeaderReader {
 public:
  /// `subject` is what messages call the bytes of `range`.
  HeaderReader(const File& file, Range range, const char* subject = "the header");
  explicit HeaderReader(const File& file) : HeaderReader(file, {0, file.size()}) {}

  [[nodiscard]] std::uint64_t position() const noexcept { return position_; }

  /// Throws unless that many items of `each` bytes can follow.
  void expect(std::uint64_t items, std::size_t each) const;
  /// The next bytes, which last until the next call.
  std::string_view take(std::uint64_t size);
  /// Little-endian.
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
