#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>

#include "io/file.hpp"
#include "io/sink.hpp"

namespace ferry::detail {

/// An unnamed temporary file whose space is divided among blocks. `allocate` and `free` are not
/// thread-safe, and are called under the pager's lock.
class SpillFile final : public Sink {
 public:
  /// The system's temporary folder. Throws `Io` if there is none.
  static std::filesystem::path default_folder();

  /// Throws `Io`.
  explicit SpillFile(const std::filesystem::path& folder);

  void write(std::uint64_t offset, std::span<const std::byte> bytes) const override {
    descriptor_->write(offset, bytes);
  }
  [[nodiscard]] const File& file() const noexcept { return file_; }
  /// Call after a read. Throws `Io` if the operating system has ever failed to write back data that
  /// it had accepted, since the read may then have returned stale bytes. Only Linux reports this.
  void check_written() const;

  /// Returns the offset of `size` unused bytes. No disk space is reserved until they are written.
  std::uint64_t allocate(std::size_t size);
  void free(std::uint64_t offset, std::size_t size) noexcept;

 private:
  std::shared_ptr<const Descriptor> descriptor_;
  File file_;
  // Guards `write_error_`, which is kept because the system reports such a failure only once.
  mutable std::mutex mutex_;
  [[maybe_unused]] mutable int write_error_ = 0;
  std::uint64_t end_ = 0;
  // The free ranges, as sizes by offset. Adjacent ones are merged.
  std::map<std::uint64_t, std::size_t> gaps_;
};

}  // namespace ferry::detail
