#include "formats/header_reader.hpp"

#include <algorithm>

#include "base/checked.hpp"

namespace ferry::detail {

HeaderReader::HeaderReader(const File& file, Range range, const char* subject)
    : file_(file), range_(range), subject_(subject), position_(range.begin) {
  if (range.begin < file.start().size()) window_ = file.start();
}

void HeaderReader::expect(std::uint64_t items, std::size_t each) const {
  const std::uint64_t taken = position_ - range_.begin;
  if (items > (largest_header - taken) / each) {
    refuse(subject_, " has a count of ", items, " before its byte ", taken,
           ", which takes it above the limit of ", largest_header, " bytes");
  }
  const std::uint64_t end = position_ + items * each;
  if (end <= range_.end) return;
  if (range_.end == file_.size()) file_.refuse_truncated(end, concat(" inside ", subject_).c_str());
  refuse(subject_, " runs past its end, at its byte ", range_.size());
}

std::string_view HeaderReader::take(std::uint64_t size) {
  expect(size, 1);
  if (position_ + size > window_start_ + window_.size()) {
    // The size read so far is the best guess at how much of the header is left.
    const std::uint64_t guess =
        std::clamp<std::uint64_t>(position_ - range_.begin, 256 * KiB, 4 * MiB);
    window_start_ = position_;
    window_ = file_.read_text(position_, std::max(size, std::min(guess, range_.end - position_)));
  }
  position_ += size;
  return std::string_view(window_).substr(position_ - size - window_start_, size);
}

}  // namespace ferry::detail
