#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include <ferry/buffer_view.hpp>

#include "base/byte_set.hpp"

/// Picking slices of a tensor by their indices along one axis.
namespace ferry::detail {

using Indices = std::span<const std::int64_t>;

/// A typed view with `axis` brought to the front, so that its rows are the slices along that axis.
/// Those of a packed dtype become bytes.
BufferView rows_along(const char* operation, const BufferView& view, std::size_t axis);

/// The distance in bytes from one row of such a view to the next.
std::int64_t row_pitch(const BufferView& rows);

/// The bytes of some of its rows.
ByteSet touched_bytes(const BufferView& rows, Indices indices);

/// Throws `OutOfRange` unless each index names one of `count` things, which are called `things`.
void check_indices(const char* operation, Indices indices, std::int64_t count, const char* things);

/// For each of the indices, which are below `count`, whether it does not come again later.
std::vector<bool> last_occurrences(Indices indices, std::int64_t count);

}  // namespace ferry::detail
