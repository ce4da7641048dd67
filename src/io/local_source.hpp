#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>

#include <ferry/source.hpp>

#include "base/descriptor.hpp"
#include "base/range_map.hpp"
#include "io/change_check.hpp"

namespace ferry::detail {

/// The offsets, sizes and addresses of direct I/O must be multiples of this.
inline constexpr std::size_t direct_alignment = 4096;

/// Whether direct I/O suits the file. Network and user-space file systems depend on the page cache.
bool has_local_disk(const Descriptor& descriptor) noexcept;

/// A local regular file. Reads return the bytes that it had when it was opened, or throw `Io`.
///
/// A source keeps its file open, so that it can still be read after it is replaced. Once sources
/// hold a quarter of the process's descriptors, further ones reopen their file for each call.
class LocalSource final : public Source {
 public:
  explicit LocalSource(std::filesystem::path path);
  /// Wraps a file that this process writes, so changes are not checked for. `label` stands for its
  /// path in error messages.
  LocalSource(std::shared_ptr<const Descriptor> descriptor, std::filesystem::path label);

  [[nodiscard]] std::uint64_t size() const override { return changes_ ? changes_->size() : 0; }
  /// Reads through the page cache.
  void read(std::span<const ReadRequest> requests, const StopToken& stop) const override;

  /// As `ChangeCheck::sample_at`.
  void sample_at(std::uint64_t offset) { changes_->sample_at(*descriptor(), offset); }
  /// Throws `Io` if the file has been overwritten, or truncated to fewer than `end` bytes.
  void check_unchanged(std::uint64_t end) const { changes_->check(*descriptor(), end); }

  /// Opens a descriptor for `read_direct`. It is empty if direct I/O is not available at present.
  [[nodiscard]] Descriptor open_direct() const;
  /// Reads the range `stored`, bypassing the page cache. `buffer` must be aligned, with room to
  /// round both ends of the range outwards. Returns the offset in `buffer` at which the bytes
  /// start, or nothing if the file system refuses direct I/O.
  [[nodiscard]] std::optional<std::size_t> read_direct(const Descriptor& direct, Range stored,
                                                       std::span<std::byte> buffer) const;
  [[nodiscard]] bool refuses_direct() const noexcept { return refuses_direct_; }
  [[nodiscard]] bool is_on_local_disk() const noexcept { return on_local_disk_; }

  /// Maps the range `stored` privately, for as long as the returned pointer lives. Null if the
  /// operating system refuses.
  [[nodiscard]] std::shared_ptr<std::byte> map(Range stored, int protection) const;

  [[nodiscard]] std::shared_ptr<const Descriptor> descriptor() const;

 private:
  void check_read(const Descriptor& file, std::int64_t got, Range needed) const;

  const std::filesystem::path path_;
  std::filesystem::path absolute_path_;  // For reopening, since the working folder may change.
  std::shared_ptr<const Descriptor> kept_;
  std::optional<ChangeCheck> changes_;
  bool on_local_disk_ = false;
  mutable std::atomic<bool> refuses_direct_ = false;
};

}  // namespace ferry::detail
