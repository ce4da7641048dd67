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

/// A file with no name, divided among blocks. Only the pager's lock guards the division.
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
  /// Called after a read. Throws `Io` if the system has ever failed to put a write on the disk
  /// after accepting it, since the read may then have got what was there before. Only Linux says
  /// so.
  void check_written() const;

  /// The offset of `size` bytes that are not in use. The disk has no room for them until they are
  /// written.
  std::uint64_t allocate(std::size_t size);
  void free(std::uint64_t offset, std::size_t size) noexcept;

 private:
  std::shared_ptr<const Descriptor> descriptor_;
  File file_;
  mutable std::mutex mutex_;  // Guards the next. The system reports such a failure only once.
  [[maybe_unused]] mutable int write_error_ = 0;
  std::uint64_t end_ = 0;
  std::map<std::uint64_t, std::size_t> gaps_;  // Sizes by offset. No two touch.
};

}  // namespace ferry::detail
