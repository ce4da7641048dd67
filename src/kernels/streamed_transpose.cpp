#include "kernels/streamed_transpose.hpp"

#include <algorithm>

#include "base/checked.hpp"
#include "kernels/axes.hpp"

namespace ferry::kernels {
namespace {

/// An axis, cut into parts of whole cache lines. The last part takes the remainder too.
class CutAxis {
 public:
  CutAxis(Axis axis, std::int64_t length) noexcept
      : axis_(axis), length_(length), parts_(std::max<std::int64_t>(axis.extent / length, 1)) {}

  [[nodiscard]] std::int64_t parts() const noexcept { return parts_; }

  /// Returns the parts from `first` up to `last` as one axis, and adds their start to `origin`.
  Axis select(std::int64_t first, std::int64_t last, Offsets& origin) const noexcept {
    const std::int64_t begin = first * length_;
    origin.dst_offset += begin * axis_.dst_stride;
    origin.src_offset += begin * axis_.src_stride;
    return {(last == parts_ ? axis_.extent : last * length_) - begin, axis_.dst_stride,
            axis_.src_stride};
  }

 private:
  Axis axis_;
  std::int64_t length_;
  std::int64_t parts_;
};

}  // namespace

bool try_streamed_transpose(const KernelSet& kernels, const CopyStrategy& strategy, std::byte* dst,
                            const std::byte* src, std::span<const Axis> axes,
                            std::int64_t width) noexcept {
  // These are in bytes. With shorter rows, the partial lines at their ends would take much of the
  // time.
  constexpr std::int64_t shortest_dst_row = 1024;
  constexpr std::int64_t shortest_src_row = 256;

  const Shuffles* shuffles = kernels.shuffles_for(width);
  const auto outer = std::ranges::find(axes.subspan(1), width, &Axis::src_stride);
  if (!shuffles || !shuffles->stream_transposed || outer == axes.end() ||
      axes[0].dst_stride != width || axes[0].extent * width < shortest_dst_row ||
      outer->extent * width < shortest_src_row) {
    return false;
  }
  Axes others;
  for (const Axis& axis : axes.subspan(1)) {
    if (&axis != &*outer) others.push_back(axis);
  }
  const CutAxis strips(*outer, kernels.strip_bytes / width);
  const CutAxis down(axes[0], shortest_dst_row / width);

  const std::size_t count = count_elements(others) * detail::as_size(strips.parts() * down.parts());
  strategy.share(count, [&](std::size_t first, std::size_t last) {
    for (std::int64_t at = detail::as_signed(first); at < detail::as_signed(last);) {
      const std::int64_t begin = at % down.parts();
      const std::int64_t end = std::min(down.parts(), begin + detail::as_signed(last) - at);
      const std::int64_t strip = at / down.parts() % strips.parts();
      Offsets origin = offsets_of_point(others, at / down.parts() / strips.parts());
      const Plane plane{strips.select(strip, strip + 1, origin), down.select(begin, end, origin),
                        width};
      shuffles->stream_transposed(dst + origin.dst_offset, src + origin.src_offset, plane);
      at += end - begin;
    }
  });
  return true;
}

}  // namespace ferry::kernels
