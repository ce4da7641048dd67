#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <string>

#include "base/descriptor.hpp"

namespace ferry::detail {

/// Tells whether a regular file is still as it was when it was opened. Any thread may ask.
class ChangeCheck {
 public:
  /// Throws `Io` if it is not a regular file. `path` is for messages.
  ChangeCheck(const Descriptor& file, std::filesystem::path path);

  /// The size that it had.
  [[nodiscard]] std::uint64_t size() const noexcept { return opened_.size; }

  /// Keeps a few of the bytes at `offset`, to tell it from another file with the same header. Only
  /// before it is shared.
  void sample_at(const Descriptor& file, std::uint64_t offset);

  [[nodiscard]] bool is_same_file(const Descriptor& file) const;

  /// Throws `Io` if the file has been written over, because its header may no longer describe it.
  /// One that was only cut short is refused only if it now ends before `end`.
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
  mutable std::atomic<std::uint64_t> least_size_ = UINT64_MAX;  // Once it has been seen to shrink.
};

}  // namespace ferry::detail
