#pragma once

#include <filesystem>
#include <list>

#include <ferry/stop_token.hpp>

#include "base/descriptor.hpp"

namespace ferry::detail {

/// A lock among threads and processes. It uses a file, which is removed when the lock is released.
///
/// The lock ends with the process that took it. A forked child does not share it, and a file left
/// by a killed process, even another user's, blocks nobody.
class FileLock {
 public:
  /// Blocks until the lock is free. Throws `Cancelled` if a stop is requested meanwhile.
  FileLock(std::filesystem::path path, const StopToken& stop);
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

  /// False if the file system has no locks, or the file can be neither opened nor made.
  [[nodiscard]] bool is_held() const noexcept { return is_held_; }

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
  bool is_held_ = false;
};

}  // namespace ferry::detail
