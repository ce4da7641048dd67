#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

#include "base/descriptor.hpp"

namespace ferry::detail {

/// A destination for the file pipeline's writes. Any number of threads may write different bytes at
/// once. A failed write throws `Io`.
class Sink {
 public:
  virtual ~Sink() = default;
  virtual void write(std::uint64_t offset, std::span<const std::byte> bytes) const = 0;
  /// Whether writes are faster if the source's address and the offset are equal modulo
  /// `direct_alignment`.
  [[nodiscard]] virtual bool prefers_alignment() const noexcept { return false; }
};

/// A sink for a new file. If the file must be durable, a large one bypasses the page cache where it
/// can, and other long writes start their write-back at once, so that little is left for `flush`.
class FileSink final : public Sink {
 public:
  /// `file` is open at `path`. `size` is the size that the file will have.
  FileSink(Descriptor file, const std::filesystem::path& path, std::uint64_t size, bool durable);

  void write(std::uint64_t offset, std::span<const std::byte> bytes) const override;
  [[nodiscard]] bool prefers_alignment() const noexcept override { return !!direct_; }
  /// Writes what was held back, so it must always be called. If the file must be durable, it then
  /// blocks until what was written would survive a power cut.
  void flush() const;

 private:
  [[nodiscard]] bool try_direct(std::uint64_t offset, std::span<const std::byte> bytes) const;
  void hold_back(std::uint64_t offset, std::span<const std::byte> bytes) const;
  void write_held_back() const;  // The caller holds `mutex_`.

  Descriptor file_;
  Descriptor direct_;
  bool durable_;
  mutable std::mutex mutex_;  // Guards `held_back_`.
  mutable std::vector<std::pair<std::uint64_t, std::vector<std::byte>>> held_back_;
};

/// A sink that writes to memory, which must have room for the whole file.
class MemorySink final : public Sink {
 public:
  explicit MemorySink(std::byte* start) noexcept : start_(start) {}

  void write(std::uint64_t offset, std::span<const std::byte> bytes) const override {
    std::ranges::copy(bytes, start_ + offset);
  }

 private:
  std::byte* start_;
};

}  // namespace ferry::detail
