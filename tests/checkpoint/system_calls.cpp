// Replaces the C library's file functions throughout the program, so that a test can intercept
// them.

#include "checkpoint/system_calls.hpp"

#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <utility>

#include <fcntl.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

namespace ferry::testing {
namespace {

#ifdef O_DIRECT
constexpr int direct_flag = O_DIRECT;
#else
constexpr int direct_flag = 0;
#endif

std::function<int(SystemCall&)>* current = nullptr;

template <class Real>
auto intercept(SystemCall call, Real real) -> decltype(real(call)) {
  if (const int error = current ? (*current)(call) : 0) {
    errno = error;
    return -1;
  }
  return real(call);
}

bool is_direct(int descriptor) {
  return current && (fcntl(descriptor, F_GETFL) & direct_flag) != 0;
}

}  // namespace

SystemCallHook::SystemCallHook(std::function<int(SystemCall&)> hook) {
  current = new std::function(std::move(hook));
}

SystemCallHook::~SystemCallHook() { delete std::exchange(current, nullptr); }

}  // namespace ferry::testing

using ferry::testing::intercept;
using ferry::testing::SystemCall;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,
// modernize-avoid-variadic-functions)
extern "C" int open(const char* path, int flags, ...) {
  std::va_list rest;
  va_start(rest, flags);
  const unsigned mode = (flags & O_ACCMODE) == O_RDONLY ? 0 : va_arg(rest, unsigned);
  va_end(rest);
  return intercept({"open", (flags & ferry::testing::direct_flag) != 0},
                   [&](SystemCall) { return openat(AT_FDCWD, path, flags, mode); });
}

extern "C" ssize_t pread(int descriptor, void* bytes, std::size_t size, off_t offset) {
  return intercept({"pread", ferry::testing::is_direct(descriptor), offset, size, bytes},
                   [&](SystemCall call) {
                     const iovec whole{bytes, call.size};
                     return preadv(descriptor, &whole, 1, offset);
                   });
}

extern "C" ssize_t pwrite(int descriptor, const void* bytes, std::size_t size, off_t offset) {
  return intercept({"pwrite", ferry::testing::is_direct(descriptor), offset, size},
                   [&](SystemCall call) {
                     const iovec whole{const_cast<void*>(bytes), call.size};
                     return pwritev(descriptor, &whole, 1, offset);
                   });
}

// No test cuts the power, so none needs to wait for the disk.
extern "C" int fsync(int /*descriptor*/) {
  return intercept({"fsync"}, [](SystemCall) { return 0; });
}

#ifdef __linux__
extern "C" int sync_file_range(int /*descriptor*/, off64_t /*offset*/, off64_t /*size*/,
                               unsigned flags) {
  if ((flags & SYNC_FILE_RANGE_WAIT_BEFORE) == 0) return 0;
  return intercept({"sync_file_range"}, [](SystemCall) { return 0; });
}
#endif

extern "C" int rename(const char* from, const char* to) noexcept(noexcept(renameat(0, "", 0, ""))) {
  return intercept({"rename"}, [&](SystemCall) { return renameat(AT_FDCWD, from, AT_FDCWD, to); });
}

extern "C" int unlink(const char* path) noexcept(noexcept(unlinkat(0, "", 0))) {
  return intercept({"unlink"}, [&](SystemCall) { return unlinkat(AT_FDCWD, path, 0); });
}

#ifdef __linux__
extern "C" int flock(int descriptor, int operation) noexcept {
  return intercept({"flock"}, [&](SystemCall) {
    return static_cast<int>(syscall(SYS_flock, descriptor, operation));
  });
}
#endif
// NOLINTEND(readability-inconsistent-declaration-parameter-name,
// modernize-avoid-variadic-functions)
