#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <string>

#include "base/descriptor.hpp"

namespace ferry::detail {

/// Detects whether a regular file has changed since it was opened. Its const methods are
/// thread-safe.
class ChangeCheck {
 public:
  /// Throws `Io` if `file` is not a regular file. `path` is used in error messages.
  ChangeCheck(const Descriptor& file, std::filesystem::path path);

  /// The file's size when it was opened.
  [[nodiscard]] std::uint64_t size() const noexcept { return opened_.size; }

  /// Remembers a few bytes at `offset`, to tell this file from another with the same header. Call
  /// it before other threads use this object.
  void sample_at(const Descriptor& file, std::uint64_t offset);

  [[nodiscard]] bool is_same_file(const Descriptor& file) const;

  /// Throws `Io` if the file has been overwritten, because its header may no longer describe it. A
  /// file that was only truncated is refused only if it now ends before `end`.
  void check(const Descriptor& file, std::uint64_t end) const;

 private:
  struct Version {
    std::uint64_t device;
    std::uint64_t inode;
    std::uint64_t size;
    std::int64_t modified_seconds;
    std::int64_t modified_nanoseconds;

    friend bool operator==(const Version&, const Version&) = default;
  };

  struct Sample {
    std::uint64_t offset = 0;
    std::string bytes;
  };

  [[nodiscard]] Version version_of(const Descriptor& file) const;
  /// Records the smallest size seen. True if `new_size` is larger.
  [[nodiscard]] bool has_grown_to(std::uint64_t new_size) const noexcept;
  [[nodiscard]] bool was_only_cut_to(const Descriptor& file, std::uint64_t new_size) const;
  [[nodiscard]] Sample sample(const Descriptor& file, std::uint64_t offset) const;

  const std::filesystem::path path_;
  const Version opened_;
  const Sample start_;
  Sample data_;
  // The smallest size seen, once the file shrank.
  mutable std::atomic<std::uint64_t> least_size_ = UINT64_MAX;
};

}  // namespace ferry::detail
