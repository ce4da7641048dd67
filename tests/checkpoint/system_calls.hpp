#pragma once

#include <cstddef>
#include <functional>
#include <string_view>

#include <sys/types.h>

namespace ferry::testing {

/// A call to the system, about to be made. A hook may shorten `size`.
struct SystemCall {
  /// "open", "pread", "pwrite", "fsync", "rename", "unlink", "flock", or a "sync_file_range" that
  /// waits.
  std::string_view name;
  bool direct = false;  ///< Whether it opens, reads or writes a file for direct I/O.
  off_t offset = 0;
  std::size_t size = 0;
  const void* bytes = nullptr;  ///< The destination of a read.
};

/// While this object lives, its hook sees each `SystemCall` first, on the thread that makes the
/// call. The hook may block, and returns 0 or the error that the call gets instead. No work may be
/// in flight when the object is made or destroyed.
class SystemCallHook {
 public:
  explicit SystemCallHook(std::function<int(SystemCall&)> hook);
  SystemCallHook(const SystemCallHook&) = delete;
  SystemCallHook& operator=(const SystemCallHook&) = delete;
  ~SystemCallHook();
};

}  // namespace ferry::testing
