#pragma once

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

/// A new file that must reach the disk. A large one is written past the page cache where it can be.
/// The rest starts to be written back at once, so that little is left for `flush`.
class DurableSink final : public Sink {
 public:
  /// `file` is open at `path`, and will come to have `size` bytes.
  DurableSink(Descriptor file, const std::filesystem::path& path, std::uint64_t size);

  void write(std::uint64_t offset, std::span<const std::byte> bytes) const override;
  [[nodiscard]] bool prefers_alignment() const noexcept override { return !!direct_; }
  /// Blocks until what was written would outlast a power cut.
  void flush() const { file_.flush(); }

 private:
  [[nodiscard]] bool try_direct(std::uint64_t offset, std::span<const std::byte> bytes) const;

  Descriptor file_;
  Descriptor direct_;
};

}  // namespace ferry::detail
