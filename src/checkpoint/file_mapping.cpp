#include "checkpoint/file_mapping.hpp"

#include <algorithm>
#include <deque>
#include <mutex>
#include <utility>
#include <vector>

#include <sys/mman.h>

#include "base/pages.hpp"
#include "base/system.hpp"
#include "runtime/registry.hpp"
#include "runtime/timeline.hpp"
#include "transfer/task.hpp"

namespace ferry::detail {
namespace {

/// Each background thread reads this much at a time.
constexpr std::size_t segment_size = 8 * MiB;
constexpr std::size_t most_readers = 8;

constexpr std::size_t largest_extra_read = 256 * MiB;
/// Until this much has been requested, the operating system's read-ahead is as fast.
constexpr std::size_t read_ahead_threshold = 2 * MiB;

}  // namespace

class FileMapping::Pages {
 public:
  Pages(std::shared_ptr<std::byte> start, std::size_t size)
      : bytes(start.get(), size), start_(std::move(start)), is_queued_(size / segment_size + 1) {}

  /// Queues the segments that cover `stored`. Returns how many more threads should call `read`.
  std::size_t queue(Range stored) {
    const std::lock_guard lock(mutex_);
    for (std::size_t i = stored.begin / segment_size; i * segment_size < stored.end; ++i) {
      if (!is_queued_[i]) waiting_.push_back(i);
      is_queued_[i] = true;
    }
    const std::size_t more = std::min(waiting_.size(), most_readers - readers_);
    readers_ += more;
    return more;
  }

  /// For threads that `queue` asked for, but that could not be started.
  void forget_readers(std::size_t count) noexcept {
    const std::lock_guard lock(mutex_);
    readers_ -= count;
  }

  void read(const StopToken& stop) {
    std::unique_lock lock(mutex_);
    while (!waiting_.empty() && !is_dropped && !stop.stop_requested()) {
      const std::size_t begin = waiting_.front() * segment_size;
      waiting_.pop_front();
      lock.unlock();
      populate_for_reading(bytes.subspan(begin, std::min(segment_size, bytes.size() - begin)));
      lock.lock();
    }
    --readers_;
  }

  const std::span<std::byte> bytes;
  std::atomic<bool> is_dropped = false;

 private:
  const std::shared_ptr<std::byte> start_;
  std::mutex mutex_;             // Guards the members below.
  std::vector<bool> is_queued_;  // For each segment of the file.
  std::deque<std::size_t> waiting_;
  std::size_t readers_ = 0;
};

std::shared_ptr<FileMapping> FileMapping::try_map(const File& file) {
  std::shared_ptr<std::byte> start;
  // An error is dropped here. The caller falls back to ordinary reads, which will report it.
  if (file.local()) {
    attempt([&] { start = file.local()->map({0, file.size()}, PROT_READ | PROT_WRITE); });
  }
  if (!start) return nullptr;
  if (file.size() >= huge_page_size) ask_for_huge_pages({start.get(), file.size()});
  return std::make_shared<FileMapping>(std::move(start), file.size());
}

FileMapping::FileMapping(std::shared_ptr<std::byte> start, std::size_t size)
    : pages_(std::make_shared<Pages>(std::move(start), size)) {}

FileMapping::~FileMapping() { pages_->is_dropped = true; }

std::span<std::byte> FileMapping::bytes() const noexcept { return pages_->bytes; }

void FileMapping::read_ahead(Range stored, const StopToken& stop) noexcept {
  // In a forked child, the mutex may be held by a thread that no longer exists.
  if (stored.empty() || fork_stamp_.inherited()) return;
  std::size_t readers = 0;
  attempt([&] {
    for (readers = pages_->queue(stored); readers > 0; --readers) {
      Timeline background(host_device());
      background.submit(
          make_blocking("read ahead", background, [pages = pages_, stop] { pages->read(stop); }));
    }
  });
  if (readers > 0) pages_->forget_readers(readers);
}

void FileMapping::read_ahead_and_beyond(Range stored) noexcept {
  const std::size_t asked = asked_bytes_ += stored.size();
  // Beyond half of the memory, new pages would evict pages that have yet to be used.
  if (asked < read_ahead_threshold || asked > usable_memory() / 2) return;
  const std::size_t end = stored.end + std::min(asked, largest_extra_read);
  read_ahead({stored.begin, std::min(end, bytes().size())}, {});
}

}  // namespace ferry::detail
