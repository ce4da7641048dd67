#pragma once

#include <cstddef>
#include <string_view>

#include <ferry/strided_copy.hpp>

/// Moving bytes in host memory. Each call returns when the bytes are in place, shares large work
/// with the copy workers, and accepts any alignment. Sources and destinations never overlap.
namespace ferry::kernels {

void copy_bytes(std::byte* dst, const std::byte* src, std::size_t size) noexcept;

/// The same, for one part of a run of `whole` bytes. If that is too long to stay in the cache, the
/// part is written past it.
void copy_part(std::byte* dst, const std::byte* src, std::size_t size, std::size_t whole) noexcept;

/// Changes layout and dtype in one pass. The pointers are to each side's first element.
void copy_strided(std::byte* dst, const std::byte* src, const backend::StridedCopy& copy);

/// The same, for one part of a copy of `whole` bytes, as `copy_part` is.
void copy_strided_part(std::byte* dst, const std::byte* src, const backend::StridedCopy& copy,
                       std::size_t whole);

/// While one exists, the calls above share nothing from this thread. It is for a thread that is
/// itself one of several that keep the cores busy.
class SingleThreaded {
 public:
  explicit SingleThreaded(bool applies) noexcept;
  SingleThreaded(const SingleThreaded&) = delete;
  SingleThreaded& operator=(const SingleThreaded&) = delete;
  ~SingleThreaded();

 private:
  bool outer_;
};

/// The instruction set that the kernels use on this processor, such as "AVX2" or "portable".
std::string_view simd_level() noexcept;

}  // namespace ferry::kernels
