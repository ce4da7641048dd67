#pragma once

#include <cstdint>
#include <string>

#include <ferry/text.hpp>

#pragma GCC visibility push(default)

namespace ferry {

/// A set of flags that say what a buffer may be used for. Every back end enforces them alike: the
/// source of a copy needs `Read` or `CopySrc`, the destination needs `Write` or `CopyDst`, and the
/// host needs `MapRead` to read in place or `MapWrite` to write. A breach throws `UsageViolation`.
class BufferUsage {
 public:
  /// The flags, which `|` combines. `Storage`, `Uniform`, `Vertex` and `Index` are WebGPU's uses of
  /// a buffer. `ReadWrite` is `Read | Write`, and `StorageReadWrite` adds `Storage` to those.
  static const BufferUsage None, Read, Write, Storage, Uniform, Vertex, Index, CopySrc, CopyDst,
      MapRead, MapWrite, ReadWrite, StorageReadWrite;

  /// Makes a set with no flags.
  constexpr BufferUsage() noexcept = default;
  /// Makes a set from the number that `bits` returns.
  constexpr explicit BufferUsage(std::uint32_t bits) noexcept : bits_(bits) {}

  /// Returns the flags as a number, with one bit for each.
  [[nodiscard]] constexpr std::uint32_t bits() const noexcept { return bits_; }

  /// Returns whether every flag of `other` is set.
  [[nodiscard]] constexpr bool contains(BufferUsage other) const noexcept {
    return (bits_ & other.bits_) == other.bits_;
  }
  /// Returns whether any flag of `other` is set.
  [[nodiscard]] constexpr bool intersects(BufferUsage other) const noexcept {
    return (bits_ & other.bits_) != 0;
  }
  /// Returns these flags without those of `other`.
  [[nodiscard]] constexpr BufferUsage difference(BufferUsage other) const noexcept {
    return BufferUsage(bits_ & ~other.bits_);
  }

  /// Adds the flags of `other`.
  constexpr BufferUsage& operator|=(BufferUsage other) noexcept {
    bits_ |= other.bits_;
    return *this;
  }
  /// Returns the flags that either side has.
  friend constexpr BufferUsage operator|(BufferUsage a, BufferUsage b) noexcept { return a |= b; }
  friend constexpr bool operator==(BufferUsage, BufferUsage) = default;

 private:
  std::uint32_t bits_ = 0;
};

inline constexpr BufferUsage BufferUsage::None{0U};
inline constexpr BufferUsage BufferUsage::Read{1U << 0U};
inline constexpr BufferUsage BufferUsage::Write{1U << 1U};
inline constexpr BufferUsage BufferUsage::Storage{1U << 2U};
inline constexpr BufferUsage BufferUsage::Uniform{1U << 3U};
inline constexpr BufferUsage BufferUsage::Vertex{1U << 4U};
inline constexpr BufferUsage BufferUsage::Index{1U << 5U};
inline constexpr BufferUsage BufferUsage::CopySrc{1U << 6U};
inline constexpr BufferUsage BufferUsage::CopyDst{1U << 7U};
inline constexpr BufferUsage BufferUsage::MapRead{1U << 8U};
inline constexpr BufferUsage BufferUsage::MapWrite{1U << 9U};
inline constexpr BufferUsage BufferUsage::ReadWrite = Read | Write;
inline constexpr BufferUsage BufferUsage::StorageReadWrite = Storage | ReadWrite;

/// Returns the names of the flags, such as "Read|CopyDst".
[[nodiscard]] std::string to_string(BufferUsage usage);

}  // namespace ferry

#pragma GCC visibility pop
