#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "base/checked.hpp"

namespace ferry::metal {

enum class Engine : std::uint8_t { Blit, Kernel };

/// On macOS, a blit's offsets and size are multiples of this.
inline constexpr std::size_t blit_unit = 4;

/// Keeps the size of every command within 32 bits.
inline constexpr std::size_t largest_piece = 1024 * detail::MiB;

/// Calls `visit(start, size)` for each command that `engine` needs for its part of `size` bytes at
/// offset `dst`. If `blittable`, blits take the whole words and a kernel takes the unaligned ends.
/// Otherwise a kernel takes everything.
template <class Visit>
void for_each_piece(Engine engine, std::size_t dst, std::size_t size, bool blittable, Visit visit) {
  const auto cut = [&](std::size_t start, std::size_t end) {
    for (; start < end; start += largest_piece) visit(start, std::min(end - start, largest_piece));
  };
  const std::size_t head = blittable ? std::min(size, -dst % blit_unit) : size;
  const std::size_t tail = size - (size - head) % blit_unit;
  if (engine == Engine::Blit) return cut(head, tail);
  cut(0, head);
  cut(tail, size);
}

}  // namespace ferry::metal
