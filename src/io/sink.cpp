#include "io/sink.hpp"

#include <cerrno>

#include <fcntl.h>

#include "base/checked.hpp"
#include "base/system.hpp"
#include "io/local_source.hpp"

namespace ferry::detail {
namespace {

/// A smaller file is quick to write either way, and is better left in the page cache for its next
/// reader.
constexpr std::uint64_t smallest_direct_file = 256 * MiB;
/// Shorter writes are left to accumulate in the page cache.
constexpr std::size_t shortest_eager_write = 512 * KiB;
/// The ends of direct writes that are kept in memory, each under `direct_alignment` bytes.
constexpr std::size_t most_held_back = 1024;

}  // namespace

FileSink::FileSink(Descriptor file, [[maybe_unused]] const std::filesystem::path& path,
                   [[maybe_unused]] std::uint64_t size, bool durable)
    : file_(std::move(file)), durable_(durable) {
#ifdef __linux__
  // Writes into preallocated space are faster. Pages must be no larger than `direct_alignment`, so
  // that none is written both directly and through the cache.
  if (size >= smallest_direct_file && page_size() <= direct_alignment && has_local_disk(file_) &&
      ::fallocate(file_.number(), 0, 0, as_signed(size)) == 0 && durable) {
    direct_ = Descriptor::try_open(path, O_WRONLY | O_DIRECT | O_NOFOLLOW);
    if (direct_ && !(file_.is_at(path) && direct_.is_at(path))) direct_ = {};
  }
#endif
}

void FileSink::write(std::uint64_t offset, std::span<const std::byte> bytes) const {
  const bool is_long = durable_ && bytes.size() >= shortest_eager_write;
  if (is_long && try_direct(offset, bytes)) return;
  file_.write(offset, bytes);
#ifdef __linux__
  if (is_long) {  // `flush` reports any error of this call.
    ::sync_file_range(file_.number(), as_signed(offset), std::ssize(bytes), SYNC_FILE_RANGE_WRITE);
  }
#endif
}

/// Writes the aligned middle of `bytes` directly. The two ends share their pages with other writes,
/// so they go through the page cache. Such a write waits for every direct one in flight and holds
/// up the next, so the ends are collected and written together.
bool FileSink::try_direct(std::uint64_t offset, std::span<const std::byte> bytes) const {
  const auto address = reinterpret_cast<std::uintptr_t>(bytes.data());
  if (!direct_ || (address - offset) % direct_alignment != 0) return false;
  const std::size_t head = -offset % direct_alignment;
  const std::size_t body = (bytes.size() - head) / direct_alignment * direct_alignment;
  try {
    direct_.write(offset + head, bytes.subspan(head, body));
  } catch (const Error& error) {
    if (error.error_number() == EINVAL || error.error_number() == EFAULT) return false;
    throw;
  }
  hold_back(offset, bytes.first(head));
  hold_back(offset + head + body, bytes.subspan(head + body));
  return true;
}

void FileSink::hold_back(std::uint64_t offset, std::span<const std::byte> bytes) const {
  if (bytes.empty()) return;
  const std::lock_guard lock(mutex_);
  held_back_.emplace_back(offset, std::vector(bytes.begin(), bytes.end()));
  if (held_back_.size() == most_held_back) write_held_back();
}

void FileSink::write_held_back() const {
  for (const auto& [offset, bytes] : std::exchange(held_back_, {})) file_.write(offset, bytes);
}

void FileSink::flush() const {
  const std::lock_guard lock(mutex_);
  write_held_back();
  if (durable_) file_.flush();
}

}  // namespace ferry::detail
