#include "transfer/move.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "base/checked.hpp"
#include "base/dtype.hpp"
#include "kernels/plan.hpp"

namespace ferry::detail {
namespace {

using backend::Axis;
using backend::Row;
using backend::Run;

void advance(Move& move, Row by) noexcept {
  // A negative offset wraps around as an unsigned number, so the sum is still right.
  move.dst.offset += as_size(by.dst_offset);
  move.src.offset += as_size(by.src_offset);
}

Row steps(const Axis& axis, std::int64_t count) noexcept {
  return {count * axis.dst_stride, count * axis.src_stride};
}

Row operator-(Row a, Row b) noexcept {
  return {a.dst_offset - b.dst_offset, a.src_offset - b.src_offset};
}

/// Replaces the list of rows with an axis, if the rows are evenly spaced on both sides.
void fold_even_rows(Move& move) {
  const std::vector<Row>& rows = move.rows;
  if (rows.empty()) return;
  const Row step = rows[std::min<std::size_t>(1, rows.size() - 1)] - rows[0];
  const auto uneven = [step](Row row, Row next) {
    const Row gap = next - row;
    return gap.dst_offset != step.dst_offset || gap.src_offset != step.src_offset;
  };
  if (std::ranges::adjacent_find(rows, uneven) != rows.end()) return;
  move.axes.push_back({as_signed(rows.size()), step.dst_offset, step.src_offset});
  advance(move, rows[0]);
  move.rows = {};
}

/// Cuts `move` in two, keeping the first half and returning the second.
Move halve(Move& move, bool keep_dst, bool keep_src) {
  Move second{move.dst, move.src, move.axes, {}, move.value};
  if (const std::size_t half = move.rows.size() / 2; half > 0) {
    second.rows.assign(move.rows.begin() + as_signed(half), move.rows.end());
    move.rows.resize(half);
    return second;
  }
  second.rows = move.rows;
  const auto reach = [&](const Axis& axis) {
    const std::int64_t stride = std::max({std::int64_t{1}, keep_dst ? std::abs(axis.dst_stride) : 0,
                                          keep_src ? std::abs(axis.src_stride) : 0});
    return axis.extent > 1 ? axis.extent * stride : 0;
  };
  Axis& widest = *std::ranges::max_element(move.axes, {}, reach);
  // Some devices copy only whole words of four bytes, so a long axis is cut at a multiple of four.
  constexpr std::int64_t word = 4;
  widest.extent =
      widest.extent > 2 * word ? (widest.extent / 2 + word - 1) / word * word : widest.extent / 2;
  second.axes[as_size(&widest - move.axes.begin())].extent -= widest.extent;
  advance(second, steps(widest, widest.extent));
  return second;
}

}  // namespace

Move Move::bytes(const Storage& dst, std::size_t dst_offset, const Storage& src,
                 std::size_t src_offset, std::size_t size) {
  return {{&dst, dst_offset, DType::U8}, {&src, src_offset, DType::U8}, {{as_signed(size), 1, 1}}};
}

std::size_t Move::elements() const noexcept {
  return std::max<std::size_t>(rows.size(), 1) * kernels::count_elements(axes);
}

std::size_t Move::widest_bytes() const noexcept {
  return elements() * std::max(element_size(dst.dtype), element_size(src.dtype));
}

void Move::swap_sides() noexcept {
  std::swap(dst, src);
  for (Axis& axis : axes) std::swap(axis.dst_stride, axis.src_stride);
  for (Row& row : rows) std::swap(row.dst_offset, row.src_offset);
}

void Move::simplify() {
  fold_even_rows(*this);
  kernels::Axes merged;
  advance(*this, kernels::merge_axes(axes, merged));
  axes.truncate(std::reverse_copy(merged.begin(), merged.end(), axes.begin()));
}

std::size_t Move::run_length() const noexcept {
  const bool dense = !axes.empty() &&
                     axes.back().dst_stride == as_signed(element_size(dst.dtype)) &&
                     axes.back().src_stride == as_signed(element_size(src.dtype));
  return dense ? as_size(axes.back().extent) : 1;
}

void Move::for_each_run(FunctionRef<void(const Run&)> visit) const {
  const std::size_t length = run_length();
  const std::size_t size = length * element_size(dst.dtype);
  kernels::Axes outer(axes);
  if (length > 1) outer.pop_back();
  std::ranges::reverse(outer);
  const auto visit_row = [&](const Row& row) {
    kernels::for_each_point(row.dst_offset, row.src_offset, outer,
                            [&](std::int64_t to, std::int64_t from) { visit({to, from, size}); });
  };
  if (rows.empty()) visit_row({});
  std::ranges::for_each(rows, visit_row);
}

Move Move::footprint(Side side) const {
  Move one{place(side), place(side)};
  for (const Axis& axis : axes) {
    const std::int64_t stride = side == Side::Dst ? axis.dst_stride : axis.src_stride;
    if (stride != 0) one.axes.push_back({axis.extent, stride, stride});
  }
  for (const Row& row : rows) {
    const std::int64_t offset = side == Side::Dst ? row.dst_offset : row.src_offset;
    one.rows.push_back({offset, offset});
  }
  one.simplify();
  return one;
}

Range Move::reach(Side side) const noexcept {
  std::int64_t low = 0;
  std::int64_t high = 0;
  const auto offset = side == Side::Dst ? &Row::dst_offset : &Row::src_offset;
  if (!rows.empty()) {
    const auto [first, last] = std::ranges::minmax(rows, {}, offset);
    low = first.*offset;
    high = last.*offset;
  }
  for (const Axis& axis : axes) {
    const std::int64_t stride = side == Side::Dst ? axis.dst_stride : axis.src_stride;
    (stride < 0 ? low : high) += stride * (axis.extent - 1);
  }
  const Place& origin = place(side);
  return {origin.offset + as_size(low), origin.offset + as_size(high) + element_size(origin.dtype)};
}

void Move::for_each_chunk(FunctionRef<bool(const Move&)> fits, bool keep_dst, bool keep_src,
                          FunctionRef<void(Move)> visit) const {
  std::vector<Move> later{*this};
  while (!later.empty()) {
    Move chunk = std::move(later.back());
    later.pop_back();
    while (!fits(chunk)) later.push_back(halve(chunk, keep_dst, keep_src));
    chunk.simplify();
    visit(std::move(chunk));
  }
}

SplitMove split_move(const Move& move, Side side, const Storage& buffer, DType dtype) {
  // The code below treats `side` as the source. For the destination, the sides are swapped before
  // and after.
  const auto orient = [side](Move& turned) {
    if (side == Side::Dst) turned.swap_sides();
  };
  Move far = move;
  orient(far);
  Move near{{&buffer, 0, dtype}, far.src};

  std::ranges::sort(far.axes, {}, [](const Axis& axis) { return std::abs(axis.src_stride); });
  std::int64_t packed = as_signed(element_size(dtype));
  for (Axis& axis : far.axes) {
    if (axis.src_stride == 0) continue;  // A broadcast axis takes no room in the buffer.
    const std::int64_t stride = axis.src_stride > 0 ? packed : -packed;
    if (stride < 0) near.dst.offset += as_size(packed * (axis.extent - 1));
    near.axes.push_back({axis.extent, stride, std::exchange(axis.src_stride, stride)});
    packed *= axis.extent;
  }
  for (Row& row : far.rows) {
    const std::int64_t offset = packed * as_signed(near.rows.size());
    near.rows.push_back({offset, std::exchange(row.src_offset, offset)});
  }
  far.src = near.dst;

  for (Move* leg : {&near, &far}) {
    orient(*leg);
    leg->simplify();
  }
  return {std::move(near), std::move(far)};
}

}  // namespace ferry::detail
