#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include "base/descriptor.hpp"

namespace ferry::detail {

/// Where the file pipeline writes. Any number of threads may write different bytes at once. Each
/// call throws `Io`.
class Sink {
 public:
  virtual ~Sink() = default;
  virtual void write(std::uint64_t offset, std::span<const std::byte> bytes) const = 0;
  /// Whether writes are faster from memory that is aligned as their offset is, to
  /// `direct_alignment`.
  [[nodiscard]] virtual bool prefers_alignment() const noexcept { return false; }
};

/// A new file. If it must be durable, a large one is written past the page cache where it can be,
/// and the rest starts to be written back at once, so that little is left for `flush`.
class FileSink final : public Sink {
 public:
  /// `file` is open at `path`, and will come to have `size` bytes.
  FileSink(Descriptor file, const std::filesystem::path& path, std::uint64_t size, bool durable);

  void write(std::uint64_t offset, std::span<const std::byte> bytes) const override;
  [[nodiscard]] bool prefers_alignment() const noexcept override { return !!direct_; }
  /// If it must be durable, blocks until what was written would outlast a power cut.
  void flush() const {
    if (durable_) file_.flush();
  }

 private:
  [[nodiscard]] bool try_direct(std::uint64_t offset, std::span<const std::byte> bytes) const;

  Descriptor file_;
  Descriptor direct_;
  bool durable_;
};

/// Memory that has room for the whole file.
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
