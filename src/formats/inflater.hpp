#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace ferry::detail {

/// A position in a raw deflate stream, which can be copied to come back to. The work is done by the
/// system's zlib, which is opened when the first one is made. Throws `Unsupported` without it.
class Inflater {
 public:
  Inflater();
  Inflater(const Inflater& other);
  Inflater& operator=(const Inflater&) = delete;
  ~Inflater();

  /// Goes on until `input` is used up, `output` is full or the stream ends, and moves both spans
  /// past what it has done. Neither has 4 GiB. Throws `BadFormat`.
  void inflate(std::span<const std::byte>& input, std::span<std::byte>& output);

  [[nodiscard]] std::uint64_t consumed() const noexcept { return consumed_; }
  [[nodiscard]] std::uint64_t produced() const noexcept { return produced_; }
  /// The CRC-32 of what it has produced.
  [[nodiscard]] std::uint32_t crc() const noexcept { return crc_; }

  struct Stream;

 private:
  const std::unique_ptr<Stream> stream_;
  std::uint64_t consumed_ = 0;
  std::uint64_t produced_ = 0;
  std::uint32_t crc_ = 0;
};

}  // namespace ferry::detail
