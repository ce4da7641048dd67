#include "kernels/rearrange.hpp"

#include <algorithm>
#include <optional>

#include "kernels/axes.hpp"
#include "kernels/portable/portable.hpp"
#include "kernels/transpose.hpp"

namespace ferry::kernels {
namespace {

/// A kernel, and the indices of the two axes that it handles. An index past the last axis stands
/// for an axis of extent 1.
struct Choice {
  PlaneKernel kernel;
  std::size_t inner;
  std::size_t outer;
};

PlaneKernel choose_channels(const Shuffles& shuffles, const Plane& plane) noexcept {
  const auto& [outer, inner, width] = plane;
  const auto fills_vectors = [&](const Axis& axis) {
    return axis.extent * plane.width >= std::int64_t{cache_line};
  };
  if (inner.extent <= Shuffles::most_channels && outer.dst_stride == inner.extent * width &&
      fills_vectors(outer)) {
    return shuffles.interleave;
  }
  if (outer.extent <= Shuffles::most_channels && inner.src_stride == outer.extent * width &&
      fills_vectors(inner)) {
    return shuffles.deinterleave;
  }
  return nullptr;
}

/// The destination must be dense along the first axis.
std::optional<Choice> choose_shuffle(const Shuffles& shuffles, std::span<const Axis> axes,
                                     std::int64_t width) noexcept {
  if (axes[0].src_stride == -width && shuffles.reverse) return Choice{shuffles.reverse, 0, 1};
  for (std::size_t outer = 1; outer < axes.size(); ++outer) {
    if (axes[outer].src_stride != width) continue;
    const PlaneKernel kernel = choose_channels(shuffles, {axes[outer], axes[0], width});
    if (kernel) return Choice{kernel, 0, outer};
  }
  return std::nullopt;
}

/// Within the cache, the order of access matters less than the cost of starting a loop. So a longer
/// axis is preferred to a short one.
Choice choose_loops(const KernelSet& kernels, std::span<const Axis> axes,
                    std::int64_t width) noexcept {
  constexpr std::int64_t long_enough = 8;
  const auto first_long_except = [&](std::size_t taken) {
    std::size_t best = axes.size();
    for (std::size_t i = 0; i < axes.size(); ++i) {
      if (i == taken) continue;
      if (axes[i].extent >= long_enough) return i;
      if (best == axes.size() || axes[i].extent > axes[best].extent) best = i;
    }
    return best;
  };
  const std::size_t inner = first_long_except(axes.size());
  const bool has_short_runs =
      kernels.copy_short_runs && width > std::int64_t{cache_line} && width < short_run_bytes;
  return {has_short_runs ? kernels.copy_short_runs : portable::copy_elements, inner,
          first_long_except(inner)};
}

}  // namespace

void rearrange(const KernelSet& kernels, std::byte* dst, const std::byte* src,
               std::span<const Axis> axes, std::int64_t width) noexcept {
  // Elements that are adjacent on both sides move as one wider element.
  if (!axes.empty() && axes[0].dst_stride == width && axes[0].src_stride == width) {
    width *= axes[0].extent;
    axes = axes.subspan(1);
  }

  std::optional<Choice> shuffle;
  const Shuffles* shuffles = kernels.shuffles_for(width);
  if (shuffles && !axes.empty() && axes[0].dst_stride == width) {
    shuffle = choose_shuffle(*shuffles, axes, width);
    if (!shuffle && try_transpose(*shuffles, dst, src, axes, width)) return;
  }
  const Choice choice = shuffle ? *shuffle : choose_loops(kernels, axes, width);
  const auto axis_at = [&](std::size_t i) { return i < axes.size() ? axes[i] : Axis{1, 0, 0}; };
  const Plane plane{axis_at(choice.outer), axis_at(choice.inner), width};

  Axes others;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    if (i != choice.inner && i != choice.outer) others.push_back(axes[i]);
  }
  for_each_point(dst, src, others,
                 [&](std::byte* to, const std::byte* from) { choice.kernel(to, from, plane); });
}

}  // namespace ferry::kernels
