#pragma once

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <utility>

#include "base/error.hpp"

namespace ferry::detail {

/// Throws an error about a file. The message is the path, made safe to print, and then the reason.
template <class... Pieces>
[[noreturn]] void fail_on(const std::filesystem::path& path, ErrorCode code,
                          const Pieces&... reason) {
  fail(code, printable(path.string()), ": ", reason...);
}

/// Throws `Io` for a system call that has just failed: "PATH: cannot ACTION: reason".
[[noreturn]] void fail_to(const char* action, const std::filesystem::path& path,
                          int error_number = errno);
[[noreturn]] void fail_to_read(std::uint64_t offset, const std::filesystem::path& path);

/// Throws `Io` with the error number `ENOENT` and the given reason.
template <class... Pieces>
[[noreturn]] void fail_as_missing(const std::filesystem::path& path, const Pieces&... reason) {
  throw Error(ErrorCode::Io, concat(printable(path.string()), ": ", reason...), ENOENT);
}

/// An open file, which is closed on `exec`. Its number is never that of a closed standard stream,
/// because printed text would then go into the file.
class Descriptor {
 public:
  /// Returns an empty descriptor, with `errno` set, if the file cannot be opened.
  static Descriptor try_open(const std::filesystem::path& path, int flags, unsigned mode = 0);

  /// Creates a file in `folder` that has no name, so that it vanishes with the process. Throws
  /// `Io`.
  static Descriptor nameless(const std::filesystem::path& folder);

  Descriptor() noexcept = default;
  Descriptor(Descriptor&& other) noexcept
      : number_(std::exchange(other.number_, -1)), path_(std::move(other.path_)) {}
  Descriptor& operator=(Descriptor&& other) noexcept;
  ~Descriptor();

  explicit operator bool() const noexcept { return number_ >= 0; }
  [[nodiscard]] int number() const noexcept { return number_; }

  /// Whether `path` leads to this file now. The inode of an open file is not reused, so the answer
  /// is reliable.
  [[nodiscard]] bool is_at(const std::filesystem::path& path) const noexcept;

  /// Reads into `bytes` until at least `needed` have arrived or the file ends, and returns the
  /// count. Returns -1, with `errno` set, on an error.
  [[nodiscard]] std::int64_t try_read(std::uint64_t offset, std::span<std::byte> bytes,
                                      std::size_t needed) const noexcept;

  /// Writes all of `bytes`, or throws `Io`.
  void write(std::uint64_t offset, std::span<const std::byte> bytes) const;

  /// Blocks until the written data would survive a power cut. Throws `Io`.
  void flush() const;

 private:
  int number_ = -1;
  std::filesystem::path path_;  // For messages.
};

}  // namespace ferry::detail
