#include "kernels/read_ahead.hpp"

#include <cstdlib>

#include "kernels/axes.hpp"

namespace ferry::kernels {

Footprint::Footprint(std::span<const Axis> axes, std::int64_t element_size) noexcept {
  constexpr std::int64_t line = cache_line;
  Axes sorted(axes);
  std::ranges::sort(sorted, {}, [](const Axis& axis) { return std::abs(axis.src_stride); });

  // The innermost axes, whose strides skip no cache line, make up one stretch of bytes.
  std::int64_t first = 0;
  std::int64_t last = element_size - 1;
  const Axis* axis = sorted.begin();
  for (; axis != sorted.end() && std::abs(axis->src_stride) <= last - first + line; ++axis) {
    (axis->src_stride < 0 ? first : last) += (axis->extent - 1) * axis->src_stride;
  }
  for (std::int64_t at = first; at < last && count_ + 1 < lines_.size(); at += line)
    lines_[count_++] = at;
  lines_[count_++] = last;

  // Each further axis repeats the lines listed so far.
  for (; axis != sorted.end(); ++axis) {
    const std::size_t period = count_;
    const std::size_t end =
        std::min(period * static_cast<std::size_t>(axis->extent), lines_.size());
    for (; count_ < end; ++count_) lines_[count_] = lines_[count_ - period] + axis->src_stride;
  }
}

}  // namespace ferry::kernels
