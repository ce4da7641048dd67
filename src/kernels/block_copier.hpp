#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/cast.hpp"
#include "kernels/kernel_set.hpp"
#include "kernels/read_ahead.hpp"

namespace ferry::kernels {

/// Copies the blocks of one strided copy on the calling thread. Every list of axes must have at
/// least one, and be in order of the destination's rising strides.
class BlockCopier {
 public:
  /// Chooses the method from the axes of the whole copy.
  BlockCopier(const KernelSet& kernels, const Cast& cast, Store store,
              std::span<const Axis> axes) noexcept;

  /// Whether the copier goes run by run. If not, a block may take at most `largest_tile` bytes on
  /// either side.
  [[nodiscard]] bool takes_runs() const noexcept {
    return method_ == Method::CastRuns || method_ == Method::FillRuns;
  }

  /// Whether the destination's runs along the first axis are whole cache lines, and get streaming
  /// stores. Such runs cost little more when they are short and far apart than when they are
  /// adjacent.
  [[nodiscard]] bool streams_lines(const std::byte* dst, std::span<const Axis> axes) const noexcept;

  void copy(std::byte* dst, const std::byte* src, std::span<const Axis> axes,
            ReadAhead next = {}) const noexcept {
    if (method_ == Method::CastRuns && axes.size() == 1 && next.lines_left() == 0) {
      cast_(dst, src, axes[0].extent, store_);
    } else {
      copy_axes(dst, src, axes, next);
    }
  }

 private:
  enum class Method : std::uint8_t { CastRuns, FillRuns, Rearrange, ThroughTile };

  Method choose_method(std::span<const Axis> axes) const noexcept;
  void copy_axes(std::byte* dst, const std::byte* src, std::span<const Axis> axes,
                 ReadAhead next) const noexcept;
  void fill_run(std::byte* dst, const std::byte* element, std::int64_t count) const noexcept;
  void copy_through_tile(std::byte* dst, const std::byte* src, std::span<const Axis> axes,
                         ReadAhead next) const noexcept;
  void cast_runs(std::byte* dst, const std::byte* src, std::span<const Axis> axes,
                 ReadAhead next) const noexcept;
  void cast_and_stream(std::byte* dst, const std::byte* tile, std::span<const Axis> axes,
                       ReadAhead next) const noexcept;
  void cast_and_scatter(std::byte* dst, const std::byte* tile,
                        std::span<const Axis> axes) const noexcept;

  const KernelSet& kernels_;
  const Cast& cast_;
  Store store_;
  Method method_;
};

}  // namespace ferry::kernels
