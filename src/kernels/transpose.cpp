#include "kernels/transpose.hpp"

#include <algorithm>
#include <array>
#include <memory>
#include <new>

#include "base/checked.hpp"
#include "kernels/axes.hpp"
#include "kernels/machine.hpp"

namespace ferry::kernels {
namespace {

/// Elements that are adjacent on one side of a copy, along one axis or several. Each of them lies
/// in a row of its own on the other side.
class AdjacentElements {
 public:
  using Stride = std::int64_t Axis::*;

  AdjacentElements(Stride here, Stride there, std::int64_t width) noexcept
      : here_(here), there_(there), width_(width) {
    rows_[0] = 0;
  }
  AdjacentElements(const AdjacentElements&) = delete;
  AdjacentElements& operator=(const AdjacentElements&) = delete;

  [[nodiscard]] std::int64_t bytes() const noexcept { return detail::as_signed(count_) * width_; }

  /// Returns each element's offset on the other side.
  [[nodiscard]] std::span<const std::int64_t> rows() const noexcept { return {rows_, count_}; }

  /// Moves the axis that continues these elements from `axes` into this list. Returns false if
  /// there is no such axis, or no room for it.
  bool extend(Axes& axes) noexcept {
    Axis* axis = std::ranges::find(axes, bytes(), here_);
    if (axis == axes.end() || !reserve(count_ * detail::as_size(axis->extent))) return false;
    const std::size_t period = count_;
    const std::int64_t stride = (*axis).*there_;
    count_ *= detail::as_size(axis->extent);
    if (period == 1) {
      for (std::size_t i = 1; i < count_; ++i) rows_[i] = detail::as_signed(i) * stride;
    } else {
      for (std::size_t i = period; i < count_; ++i) rows_[i] = rows_[i - period] + stride;
    }
    axes.truncate(std::move(axis + 1, axes.end(), axis));
    return true;
  }

 private:
  /// Longer lists go on the heap, because the caller's stack may be small.
  bool reserve(std::size_t count) noexcept {
    if (count <= few_.size()) return true;
    if (count > largest_tile / 4) return false;
    List many(new (std::nothrow) std::int64_t[count]);
    if (!many) return false;
    std::copy_n(rows_, count_, many.get());
    many_ = std::move(many);
    rows_ = many_.get();
    return true;
  }

  using List = std::unique_ptr<std::int64_t[]>;  // NOLINT(*-avoid-c-arrays)

  Stride here_;
  Stride there_;
  std::int64_t width_;
  std::size_t count_ = 1;
  std::array<std::int64_t, 512> few_;
  List many_;
  std::int64_t* rows_ = few_.data();
};

}  // namespace

bool try_transpose(const Shuffles& shuffles, std::byte* dst, const std::byte* src,
                   std::span<const Axis> axes, std::int64_t width) noexcept {
  if (shuffles.choose_transpose == nullptr) return false;
  Axes others(axes);
  AdjacentElements written(&Axis::dst_stride, &Axis::src_stride, width);
  AdjacentElements read(&Axis::src_stride, &Axis::dst_stride, width);
  if (!written.extend(others) || !read.extend(others)) return false;

  // Short axes would leave vectors partly empty, so each side takes more axes while it can. If both
  // could take an axis, the shorter side gets it.
  constexpr std::int64_t long_enough = 4 * cache_line;
  const auto extend = [&](AdjacentElements& side) {
    return side.bytes() < long_enough && side.extend(others);
  };
  while (written.bytes() <= read.bytes() ? extend(written) || extend(read)
                                         : extend(read) || extend(written)) {
  }

  const Transposition matrix{.dst_rows = read.rows(), .src_rows = written.rows()};
  if (matrix.dst_rows.size() < 2 || matrix.src_rows.size() < 2) return false;
  const TransposeKernel kernel =
      shuffles.choose_transpose(matrix.dst_rows.size(), matrix.src_rows.size());
  for_each_point(dst, src, others,
                 [&](std::byte* to, const std::byte* from) { kernel(to, from, matrix); });
  return true;
}

}  // namespace ferry::kernels
