#pragma once

#include <filesystem>
#include <list>

#include "base/descriptor.hpp"

namespace ferry::detail {

/// A lock among threads and processes, through a file that exists only while it is needed.
///
/// It ends with the process that took it: a forked child does not share it, and a file that a
/// killed process left, even another user's, stops nobody.
class FileLock {
 public:
  /// Waits for the lock, unless the file system has no locks. Is empty, with `errno` set, if the
  /// file can be neither opened nor made.
  explicit FileLock(std::filesystem::path path);
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

  explicit operator bool() const noexcept { return static_cast<bool>(*file_.entry); }

 private:
  /// A descriptor that is closed in the child of a `fork`.
  struct Unshared {
    Unshared();
    Unshared(const Unshared&) = delete;
    Unshared& operator=(const Unshared&) = delete;
    ~Unshared();

    std::list<Descriptor>::iterator entry;
  };

  const std::filesystem::path path_;
  Unshared file_;
};

}  // namespace ferry::detail
