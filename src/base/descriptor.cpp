#include "base/descriptor.hpp"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <system_error>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/checked.hpp"

namespace ferry::detail {
namespace {

constexpr std::size_t largest_call = 1024 * MiB;  // Some systems refuse a read or write of 2 GiB.

template <class Call>
auto uninterrupted(Call call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

int above_standard_streams(int number) noexcept {
  if (number < 0 || number > STDERR_FILENO) return number;
  const int moved = ::fcntl(number, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  const int reason = errno;
  ::close(number);
  errno = reason;
  return moved;
}

}  // namespace

void fail_to(const char* action, const std::filesystem::path& path, int error_number) {
  throw Error(ErrorCode::Io,
              concat(printable(path.string()), ": cannot ", action, ": ",
                     std::generic_category().message(error_number)),
              error_number);
}

void fail_to_read(std::uint64_t offset, const std::filesystem::path& path) {
  const int reason = errno;
  fail_to(concat("read at byte ", offset).c_str(), path, reason);
}

Descriptor Descriptor::try_open(const std::filesystem::path& path, int flags, unsigned mode) {
  Descriptor opened;
  opened.path_ = path;
  opened.number_ = above_standard_streams(
      uninterrupted([&] { return ::open(path.c_str(), flags | O_CLOEXEC, mode); }));
  return opened;
}

Descriptor Descriptor::nameless(const std::filesystem::path& folder) {
#ifdef O_TMPFILE
  if (Descriptor opened = try_open(folder, O_TMPFILE | O_RDWR | O_EXCL, 0600)) return opened;
#endif
  std::string name = folder / ".ferry-XXXXXX";
  Descriptor opened;
  opened.path_ = folder;
  const int created = ::mkostemp(name.data(), O_CLOEXEC);
  // The name is removed first, so that no file is left if the descriptor cannot be moved.
  if (created >= 0) ::unlink(name.c_str());
  opened.number_ = above_standard_streams(created);
  if (!opened) fail_to("create a file there", folder);
  return opened;
}

Descriptor& Descriptor::operator=(Descriptor&& other) noexcept {
  std::swap(number_, other.number_);
  path_.swap(other.path_);
  return *this;
}

Descriptor::~Descriptor() {
  if (number_ >= 0) ::close(number_);
}

bool Descriptor::is_at(const std::filesystem::path& path) const noexcept {
  struct stat opened{};
  struct stat named{};
  return ::fstat(number_, &opened) == 0 && ::stat(path.c_str(), &named) == 0 &&
         opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
}

std::int64_t Descriptor::try_read(std::uint64_t offset, std::span<std::byte> bytes,
                                  std::size_t needed) const noexcept {
  std::size_t done = 0;
  while (done < needed) {
    const ssize_t got = uninterrupted([&] {
      return ::pread(number_, bytes.data() + done, std::min(bytes.size() - done, largest_call),
                     static_cast<off_t>(offset + done));
    });
    if (got < 0) return -1;
    if (got == 0) break;
    done += as_size(got);
  }
  return as_signed(done);
}

void Descriptor::write(std::uint64_t offset, std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t put = uninterrupted([&] {
      return ::pwrite(number_, bytes.data(), std::min(bytes.size(), largest_call),
                      static_cast<off_t>(offset));
    });
    if (put == 0) errno = ENOSPC;
    if (put <= 0) fail_to("write", path_);
    offset += as_size(put);
    bytes = bytes.subspan(as_size(put));
  }
}

void Descriptor::flush() const {
#ifdef F_FULLFSYNC
  // On macOS, fsync leaves the data in the drive's own cache.
  if (::fcntl(number_, F_FULLFSYNC) == 0) return;
#endif
  // Some file systems cannot flush a folder, and report that as `EINVAL`.
  if (uninterrupted([this] { return ::fsync(number_); }) != 0 && errno != EINVAL) {
    fail_to("flush", path_);
  }
}

}  // namespace ferry::detail
