#include "base/file_lock.hpp"

#include <cerrno>
#include <chrono>
#include <mutex>
#include <thread>

#include <fcntl.h>
#include <pthread.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/stop.hpp"

namespace ferry::detail {
namespace {

/// The descriptors of all lock files. An `flock` lasts until every copy of its descriptor is
/// closed, so a forked child closes its copies. The mutex keeps a fork from coming between opening
/// a descriptor and listing it.
struct LockFiles {
  std::mutex mutex;
  std::list<Descriptor> descriptors;
};

/// The list is never destroyed, because a thread may hold a lock while the process exits.
LockFiles& lock_files() {
  static auto* const files = new LockFiles;
  return *files;
}

[[maybe_unused]] const int lock_files_fork_hook =
    pthread_atfork([] { lock_files().mutex.lock(); }, [] { lock_files().mutex.unlock(); },
                   [] {
                     for (Descriptor& descriptor : lock_files().descriptors) descriptor = {};
                     lock_files().mutex.unlock();
                   });

/// Tries to open for writing first, because NFS locks only such files. Other file systems also lock
/// another user's file that can only be read.
Descriptor open_or_create(const std::filesystem::path& path) {
  constexpr int flags = O_NOFOLLOW | O_NONBLOCK;
  for (;;) {
    Descriptor file = Descriptor::try_open(path, O_RDWR | flags);
    if (!file && errno == EACCES) file = Descriptor::try_open(path, O_RDONLY | flags);
    if (!file && errno == ENOENT)
      file = Descriptor::try_open(path, O_RDWR | O_CREAT | O_EXCL, 0666);
    if (file || errno != EEXIST) return file;
  }
}

}  // namespace

FileLock::Unshared::Unshared() {
  const std::scoped_lock no_fork(lock_files().mutex);
  entry = lock_files().descriptors.emplace(lock_files().descriptors.end());
}

FileLock::Unshared::~Unshared() {
  const std::scoped_lock no_fork(lock_files().mutex);
  lock_files().descriptors.erase(entry);
}

FileLock::FileLock(std::filesystem::path path, const StopToken& stop) : path_(std::move(path)) {
  Descriptor& file = *file_.entry;
  do {
    {
      const std::scoped_lock no_fork(lock_files().mutex);
      file = open_or_create(path_);
    }
    if (!file) return;
    while (::flock(file.number(), LOCK_EX | LOCK_NB) != 0) {
      if (errno != EWOULDBLOCK && errno != EINTR) return;  // The file system has no locks.
      check_not_stopped(stop);
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
  } while (!file.is_at(path_));  // Try again if the previous holder has removed the file.
  is_held_ = true;
}

FileLock::~FileLock() {
  if (*file_.entry) ::unlink(path_.c_str());
}

}  // namespace ferry::detail
