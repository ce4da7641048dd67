#include "transfer/rows.hpp"

#include <algorithm>
#include <numeric>
#include <unordered_set>

#include "base/checked.hpp"
#include "base/dtype.hpp"
#include "base/layout.hpp"
#include "runtime/internal.hpp"
#include "transfer/operand.hpp"

namespace ferry::detail {

BufferView rows_along(const char* operation, const BufferView& view, std::size_t axis) {
  if (axis == 0 && Internal::layout(view) != nullptr && !is_packed(*view.dtype())) return view;
  const Layout layout = layout_of(operation, view);
  if (is_packed(*view.dtype())) {
    const std::span<const std::int64_t> extents = layout.shape.extents();
    const Shape bytes{as_signed(Shape(extents.first(axis)).elements()), extents[axis],
                      as_signed(byte_size(extents.subspan(axis + 1), *view.dtype()))};
    return view.typed(DType::U8).shaped(bytes).permuted({1, 0, 2});
  }
  std::vector<std::int64_t> order(layout.shape.rank());
  std::iota(order.begin(), order.end(), 0);
  const auto chosen = order.begin() + as_signed(axis);
  std::rotate(order.begin(), chosen, chosen + 1);
  return Internal::with_layout(operation, view, permute(operation, layout, order));
}

std::int64_t row_pitch(const BufferView& rows) {
  const Layout& layout = *Internal::layout(rows);
  return layout.shape[0] > 1 ? layout.strides[0] * as_signed(element_size(*rows.dtype())) : 0;
}

ByteSet touched_bytes(const BufferView& rows, Indices indices) {
  if (indices.empty() || rows.size() == 0) return Range{};
  return ByteSet::of_rows(*Internal::layout(rows), element_size(*rows.dtype()), rows.offset(),
                          indices);
}

void check_indices(const char* operation, Indices indices, std::int64_t count, const char* things) {
  for (const std::int64_t& index : indices) {
    if (index >= 0 && index < count) continue;
    fail(ErrorCode::OutOfRange, operation, ": index ", index, " at position ",
         &index - indices.data(), " is not one of the ", count, ' ', things);
  }
}

std::vector<bool> last_occurrences(Indices indices, std::int64_t count) {
  // A bit for each row is quickest, unless there are far more rows than indices.
  const bool sparse = as_size(count) / 1024 > indices.size();
  std::vector<bool> seen_bits(sparse ? 0 : as_size(count));
  std::unordered_set<std::int64_t> seen_set;
  const auto first_sight = [&](std::int64_t index) {
    if (sparse) return seen_set.insert(index).second;
    const bool seen = seen_bits[as_size(index)];
    seen_bits[as_size(index)] = true;
    return !seen;
  };
  std::vector<bool> is_last(indices.size(), true);
  for (std::size_t i = indices.size(); i-- > 0;) {
    if (!first_sight(indices[i])) is_last[i] = false;
  }
  return is_last;
}

}  // namespace ferry::detail
