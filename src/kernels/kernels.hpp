#pragma once

#include <cstddef>
#include <string_view>

#include <ferry/strided_copy.hpp>

/// Copies and casts in host memory. Each call blocks until the bytes are in place, shares large
/// work with the copy workers, and accepts any alignment. A source and its destination must not
/// overlap.
namespace ferry::kernels {

void copy_bytes(std::byte* dst, const std::byte* src, std::size_t size) noexcept;

/// Copies one part of a run of `whole` bytes. If the whole run is too long to stay in the cache,
/// the part is written with streaming stores.
void copy_part(std::byte* dst, const std::byte* src, std::size_t size, std::size_t whole) noexcept;

/// Changes layout and dtype in one pass. The pointers are to each side's first element.
void copy_strided(std::byte* dst, const std::byte* src, const backend::StridedCopy& copy);

/// Makes one part of a strided copy of `whole` bytes, and chooses its stores as `copy_part` does.
void copy_strided_part(std::byte* dst, const std::byte* src, const backend::StridedCopy& copy,
                       std::size_t whole);

/// While an object with `applies` set exists, this thread's calls above use no other threads. This
/// is for a thread that is itself one of several that keep the cores busy.
class SingleThreaded {
 public:
  explicit SingleThreaded(bool applies) noexcept;
  SingleThreaded(const SingleThreaded&) = delete;
  SingleThreaded& operator=(const SingleThreaded&) = delete;
  ~SingleThreaded();

 private:
  bool outer_;
};

/// Returns the instruction set that the kernels use on this processor, such as "AVX2" or
/// "portable".
std::string_view simd_level() noexcept;

}  // namespace ferry::kernels
