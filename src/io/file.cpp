#include "io/file.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/checked.hpp"
#include "base/stop.hpp"
#include "base/thread_pool.hpp"

namespace ferry::detail {

File::File(const std::filesystem::path& path) : File(path, std::make_shared<LocalSource>(path)) {}

File::File(std::filesystem::path path, std::shared_ptr<Source> source, StopToken stop)
    : path_(std::move(path)),
      source_(std::move(source)),
      local_(dynamic_cast<LocalSource*>(source_.get())),
      opening_stop_(std::move(stop)) {
  call_storage(path_, [this] {
    size_ = source_->size();
    hints_ = source_->hints();
  });
  if (hints_.alignment == 0 || hints_.request_size == 0 || hints_.depth == 0) {
    fail_on(path_, ErrorCode::InvalidArgument,
            "the source's alignment, request_size and depth must be above 0");
  }
  start_ = read_text(0, std::min<std::uint64_t>(size_, 4 * KiB));
}

void File::read(std::span<const ReadRequest> requests, const StopToken& stop) const {
  if (local_) return local_->read(requests, stop);
  call_storage(path_, [&] {
    if (hints_.alignment == 1) return source_->read(requests, stop);
    for (const ReadRequest& request : requests) read_widened(request, stop);
  });
}

void File::read_widened(const ReadRequest& request, const StopToken& stop) const {
  const std::size_t unit = hints_.alignment;
  const std::uint64_t end = request.offset + request.bytes.size();
  const std::size_t before = request.offset % unit;
  const std::size_t after = std::min<std::uint64_t>((unit - end % unit) % unit, size_ - end);
  if (before + after == 0) return source_->read({&request, 1}, stop);
  std::vector<std::byte> wide(before + request.bytes.size() + after);
  const ReadRequest widened{request.offset - before, wide};
  source_->read({&widened, 1}, stop);
  std::ranges::copy(std::span(wide).subspan(before, request.bytes.size()), request.bytes.begin());
}

std::string File::read_text(std::uint64_t offset, std::size_t size) const {
  check_not_stopped(opening_stop_, path_);
  if (offset + size <= start_.size()) return start_.substr(offset, size);
  std::string text(size, '\0');
  const ReadRequest request{offset, std::as_writable_bytes(std::span(text))};
  read({&request, 1}, opening_stop_);
  return text;
}

void File::read_scattered(std::span<const ReadRequest> requests) const {
  constexpr std::size_t most_at_once = 16;
  const std::size_t groups = std::min({requests.size(), local_ ? 1 : hints_.depth, most_at_once});
  if (groups == 0) return;
  std::vector<Failure> failures(groups);
  ThreadPool::blocking().parallel_for(groups, groups, [&](std::size_t group) {
    const std::size_t first = group * requests.size() / groups;
    const std::size_t end = (group + 1) * requests.size() / groups;
    failures[group] = attempt([&] { read(requests.subspan(first, end - first), opening_stop_); });
  });
  std::ranges::for_each(failures, throw_if);
}

void File::refuse_truncated(std::uint64_t expected, const char* where) const {
  fail_on(path_, ErrorCode::BadFormat, "truncated", where, ": expected ", expected,
          " bytes but found ", size(), "; the download or copy was cut short, so fetch it again");
}

void File::add_to(ReadStats& stats) const noexcept {
  stats.buffered_bytes += counters_.buffered;
  stats.direct_bytes += counters_.direct;
  stats.mapped_bytes += counters_.mapped;
  stats.zero_copy_bytes += counters_.zero_copy;
  if (local_ && local_->refuses_direct()) ++stats.direct_fallbacks;
}

}  // namespace ferry::detail
