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

/// What the offsets, sizes and addresses of direct I/O are multiples of.
inline constexpr std::size_t direct_alignment = 4096;

/// Whether direct I/O suits the file. Network and user-space file systems depend on the page cache.
bool has_local_disk(const Descriptor& descriptor) noexcept;

/// A regular file of this machine, as it was when it was opened. Whatever cannot be read as it was
/// then throws `Io`.
///
/// Files stay open, so that one that is replaced still reads as it was, until they have a quarter
/// of the process's descriptors between them. Any more are opened again for each call.
class LocalSource final : public Source {
 public:
  explicit LocalSource(std::filesystem::path path);
  /// One that this process writes, and so expects to change. `label` stands for its path.
  LocalSource(std::shared_ptr<const Descriptor> descriptor, std::filesystem::path label);

  [[nodiscard]] std::uint64_t size() const override { return changes_ ? changes_->size() : 0; }
  /// Through the page cache.
  void read(std::span<const ReadRequest> requests, const StopToken& stop) const override;

  /// As `ChangeCheck::sample_at`.
  void sample_at(std::uint64_t offset) { changes_->sample_at(*descriptor(), offset); }
  /// Throws unless the file is as it was up to `end`.
  void check_unchanged(std::uint64_t end) const { changes_->check(*descriptor(), end); }

  /// For `read_direct`. Empty if none can be had now.
  [[nodiscard]] Descriptor open_direct() const;
  /// Reads past the page cache, into an aligned `buffer` with room to round both ends outwards.
  /// Returns where in it the bytes start, or nothing if the file system refuses.
  [[nodiscard]] std::optional<std::size_t> read_direct(const Descriptor& direct, Range stored,
                                                       std::span<std::byte> buffer) const;
  [[nodiscard]] bool refuses_direct() const noexcept { return refuses_direct_; }
  [[nodiscard]] bool is_on_local_disk() const noexcept { return on_local_disk_; }

  /// Maps the bytes privately, with that protection, for as long as the pointer lives. Null if the
  /// system refuses.
  [[nodiscard]] std::shared_ptr<std::byte> map(Range stored, int protection) const;

  [[nodiscard]] std::shared_ptr<const Descriptor> descriptor() const;

 private:
  void check_read(const Descriptor& file, std::int64_t got, Range needed) const;

  const std::filesystem::path path_;
  std::filesystem::path absolute_path_;  // The working folder may change.
  std::shared_ptr<const Descriptor> kept_;
  std::optional<ChangeCheck> changes_;
  bool on_local_disk_ = false;
  mutable std::atomic<bool> refuses_direct_ = false;
};

}  // namespace ferry::detail
