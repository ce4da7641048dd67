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
  const void* bytes = nullptr;  ///< Of a read.
};

/// While it lives, sees each of those calls first, on whichever thread makes it. It may block, and
/// returns 0 or the error that the call gets instead. No work is in flight when it is made or
/// dropped.
class SystemCallHook {
 public:
  explicit SystemCallHook(std::function<int(SystemCall&)> hook);
  SystemCallHook(const SystemCallHook&) = delete;
  SystemCallHook& operator=(const SystemCallHook&) = delete;
  ~SystemCallHook();
};

}  // namespace ferry::testing
