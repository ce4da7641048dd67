#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace ferry::detail {

/// Inflates a raw deflate stream. A copy saves the position, so that inflating can resume there. It
/// uses the system's zlib, which is loaded on first use. The constructor throws `Unsupported` if
/// zlib is missing.
class Inflater {
 public:
  Inflater();
  Inflater(const Inflater& other);
  Inflater& operator=(const Inflater&) = delete;
  ~Inflater();

  /// Inflates until `input` is used up, `output` is full or the stream ends, and advances both
  /// spans. Each must be under 4 GiB. Throws `BadFormat`.
  void inflate(std::span<const std::byte>& input, std::span<std::byte>& output);

  [[nodiscard]] std::uint64_t consumed() const noexcept { return consumed_; }
  [[nodiscard]] std::uint64_t produced() const noexcept { return produced_; }
  /// The CRC-32 of the output so far.
  [[nodiscard]] std::uint32_t crc() const noexcept { return crc_; }

  struct Stream;

 private:
  const std::unique_ptr<Stream> stream_;
  std::uint64_t consumed_ = 0;
  std::uint64_t produced_ = 0;
  std::uint32_t crc_ = 0;
};

}  // namespace ferry::detail
