#include "kernels/bytes.hpp"

#include <algorithm>

#include "kernels/kernels.hpp"
#include "kernels/strategy.hpp"

namespace ferry::kernels {

void copy_bytes(const Machine& machine, std::byte* dst, const std::byte* src,
                std::size_t size) noexcept {
  if (size == 0) return;
  const CopyStrategy strategy(machine, size, size);
  const auto copy_lines = [&](std::size_t first, std::size_t last) {
    const std::size_t begin = first * cache_line;
    machine.kernels->copy(dst + begin, src + begin, std::min(last * cache_line, size) - begin,
                          strategy.store());
  };
  const std::size_t lines = (size + cache_line - 1) / cache_line;
  strategy.is_small() ? copy_lines(0, lines) : strategy.share(lines, copy_lines);
}

void copy_bytes(std::byte* dst, const std::byte* src, std::size_t size) noexcept {
  copy_bytes(Machine::host(), dst, src, size);
}

void copy_part(std::byte* dst, const std::byte* src, std::size_t size, std::size_t whole) noexcept {
  copy_bytes(for_part_of(Machine::host(), whole), dst, src, size);
}

}  // namespace ferry::kernels
