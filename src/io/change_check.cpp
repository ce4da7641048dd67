#include "io/change_check.hpp"

#include <algorithm>
#include <utility>

#include <sys/stat.h>

#include "base/checked.hpp"

namespace ferry::detail {

ChangeCheck::ChangeCheck(const Descriptor& file, std::filesystem::path path)
    : path_(std::move(path)), opened_(version_of(file)), start_(sample(file, 0)) {}

void ChangeCheck::sample_at(const Descriptor& file, std::uint64_t offset) {
  data_ = sample(file, offset);
}

bool ChangeCheck::is_same_file(const Descriptor& file) const {
  const Version now = version_of(file);
  return now.device == opened_.device && now.inode == opened_.inode;
}

void ChangeCheck::check(const Descriptor& file, std::uint64_t end) const {
  const Version now = version_of(file);
  if (now == opened_) return;
  if (!was_only_cut_to(file, now.size)) {
    fail_on(path_, ErrorCode::Io, "modified since it was opened; open it again");
  }
  if (now.size >= end) return;
  fail_on(path_, ErrorCode::Io, "truncated since it was opened: expected ", size(),
          " bytes but found ", now.size);
}

ChangeCheck::Version ChangeCheck::version_of(const Descriptor& file) const {
  struct stat status{};
  if (::fstat(file.number(), &status) != 0) fail_to("examine", path_);
  if (!S_ISREG(status.st_mode)) fail_on(path_, ErrorCode::Io, "not a regular file");
#ifdef __APPLE__
  const timespec& modified = status.st_mtimespec;
#else
  const timespec& modified = status.st_mtim;
#endif
  return {static_cast<std::uint64_t>(status.st_dev), status.st_ino, as_size(status.st_size),
          modified.tv_sec, modified.tv_nsec};
}

bool ChangeCheck::has_grown_to(std::uint64_t new_size) const noexcept {
  std::uint64_t least = least_size_;
  while (new_size < least && !least_size_.compare_exchange_weak(least, new_size)) {
  }
  return new_size > least;
}

/// Whether the file was truncated and not otherwise changed. A file that is being overwritten by a
/// copy is also shorter for a while, but it grows, and its bytes differ.
bool ChangeCheck::was_only_cut_to(const Descriptor& file, std::uint64_t new_size) const {
  const auto still_has = [&](const Sample& kept) {
    return kept.bytes.empty() || kept.bytes.starts_with(sample(file, kept.offset).bytes);
  };
  return new_size < size() && !has_grown_to(new_size) && still_has(start_) && still_has(data_);
}

ChangeCheck::Sample ChangeCheck::sample(const Descriptor& file, std::uint64_t offset) const {
  std::string bytes(std::min<std::uint64_t>(size() - std::min(size(), offset), 4 * KiB), '\0');
  const std::int64_t got =
      file.try_read(offset, std::as_writable_bytes(std::span(bytes)), bytes.size());
  if (got < 0) fail_to_read(offset, path_);
  bytes.resize(as_size(got));
  return {offset, std::move(bytes)};
}

}  // namespace ferry::detail
