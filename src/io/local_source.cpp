#include "io/local_source.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>
#include <utility>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#ifdef __linux__
#include <linux/magic.h>
#include <sys/vfs.h>
#endif

#include "base/checked.hpp"
#include "base/system.hpp"

namespace ferry::detail {
namespace {

namespace fs = std::filesystem;

// Without O_NONBLOCK, opening a named pipe would wait for a writer.
constexpr int for_reading = O_RDONLY | O_NONBLOCK;

Descriptor open_for_reading(const fs::path& path) {
  if (Descriptor opened = Descriptor::try_open(path, for_reading)) return opened;
  const int reason = errno;
  std::error_code no_link;
  if (const fs::path target = fs::read_symlink(path, no_link); reason == ENOENT && !no_link) {
    fail_as_missing(path, "a dangling link to ", quote(target.string()),
                    "; download the file again");
  }
  errno = reason;
  fail_to("open", path);
}

Descriptor try_open_direct(const fs::path& path) {
#ifdef O_DIRECT
  return Descriptor::try_open(path, for_reading | O_DIRECT);
#else
  Descriptor opened = Descriptor::try_open(path, for_reading);
  return opened && ::fcntl(opened.number(), F_NOCACHE, 1) == 0 ? std::move(opened) : Descriptor();
#endif
}

/// An open descriptor that counts against the quarter of the process's limit that sources may keep.
struct KeptDescriptor {
  explicit KeptDescriptor(Descriptor opened) noexcept : descriptor(std::move(opened)) {}
  KeptDescriptor(const KeptDescriptor&) = delete;
  KeptDescriptor& operator=(const KeptDescriptor&) = delete;
  ~KeptDescriptor() { --count; }

  [[nodiscard]] bool is_within_share() const noexcept {
    rlimit limit{};
    return ::getrlimit(RLIMIT_NOFILE, &limit) == 0 && earlier < limit.rlim_cur / 4;
  }

  static inline std::atomic<std::size_t> count = 0;
  const Descriptor descriptor;
  const std::size_t earlier = count++;
};

}  // namespace

bool has_local_disk([[maybe_unused]] const Descriptor& descriptor) noexcept {
#ifdef __linux__
  struct statfs system{};
  if (::fstatfs(descriptor.number(), &system) != 0) return false;
  constexpr std::array<std::uint32_t, 5> local{EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
                                               F2FS_SUPER_MAGIC, OVERLAYFS_SUPER_MAGIC};
  return std::ranges::count(local, static_cast<std::uint32_t>(system.f_type)) > 0;
#else
  return false;
#endif
}

LocalSource::LocalSource(fs::path path) : path_(std::move(path)) {
  const auto kept = std::make_shared<KeptDescriptor>(open_for_reading(path_));
  std::error_code no_working_folder;
  absolute_path_ = fs::absolute(path_, no_working_folder);
  changes_.emplace(kept->descriptor, path_);
  on_local_disk_ = has_local_disk(kept->descriptor);
  if (kept->is_within_share()) kept_ = {kept, &kept->descriptor};
}

LocalSource::LocalSource(std::shared_ptr<const Descriptor> descriptor, fs::path label)
    : path_(std::move(label)), kept_(std::move(descriptor)), refuses_direct_(true) {}

std::shared_ptr<const Descriptor> LocalSource::descriptor() const {
  if (kept_) return kept_;
  auto opened = std::make_shared<Descriptor>(open_for_reading(absolute_path_));
  if (changes_->is_same_file(*opened)) return opened;
  fail_on(path_, ErrorCode::Io, "replaced since it was opened; open it again");
}

void LocalSource::read(std::span<const ReadRequest> requests, const StopToken& /*stop*/) const {
  const std::shared_ptr<const Descriptor> file = descriptor();
  for (const auto& [offset, bytes] : requests) {
    check_read(*file, file->try_read(offset, bytes, bytes.size()), {offset, offset + bytes.size()});
  }
  if (changes_) changes_->check(*file, 0);
}

Descriptor LocalSource::open_direct() const {
  if (refuses_direct_) return {};
  Descriptor direct = try_open_direct(absolute_path_);
  if (direct && changes_->is_same_file(direct)) return direct;
  const bool may_pass = !direct && (errno == EMFILE || errno == ENFILE || errno == ENOMEM);
  if (!may_pass) refuses_direct_ = true;
  return {};
}

std::optional<std::size_t> LocalSource::read_direct(const Descriptor& direct, Range stored,
                                                    std::span<std::byte> buffer) const {
  const std::size_t skew = stored.begin % direct_alignment;
  const Range needed{stored.begin - skew, stored.end};
  const std::int64_t got = direct.try_read(
      needed.begin, buffer.first(round_up(needed.size(), direct_alignment)), needed.size());
  if (got < 0 && (errno == EINVAL || errno == EFAULT || errno == ENOTSUP)) {
    refuses_direct_ = true;
    return std::nullopt;
  }
  const int reason = errno;
  // The change check makes unaligned reads, so it needs the ordinary descriptor.
  const std::shared_ptr<const Descriptor> file = descriptor();
  errno = reason;
  check_read(*file, got, needed);
  changes_->check(*file, 0);
  return skew;
}

std::shared_ptr<std::byte> LocalSource::map(Range stored, int protection) const {
  const std::size_t skew = stored.begin % page_size();
  const std::size_t length = skew + stored.size();
  void* pages = ::mmap(nullptr, length, protection, MAP_PRIVATE | MAP_NORESERVE,
                       descriptor()->number(), static_cast<off_t>(stored.begin - skew));
  if (pages == MAP_FAILED) return nullptr;
  return {static_cast<std::byte*>(pages) + skew,
          [pages, length](std::byte* /*bytes*/) { ::munmap(pages, length); }};
}

void LocalSource::check_read(const Descriptor& file, std::int64_t got, Range needed) const {
  if (got < 0) fail_to_read(needed.begin, path_);
  if (as_size(got) >= needed.size()) return;
  if (changes_) changes_->check(file, needed.end);
  fail_on(path_, ErrorCode::Io, "truncated: a read ended at byte ", needed.begin + as_size(got));
}

}  // namespace ferry::detail
