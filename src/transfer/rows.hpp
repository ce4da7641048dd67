#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include <ferry/buffer_view.hpp>

#include "base/byte_set.hpp"

/// Helpers that pick slices of a tensor by their indices along one axis.
namespace ferry::detail {

using Indices = std::span<const std::int64_t>;

/// Returns a typed view with `axis` moved to the front, so that its rows are the slices along that
/// axis. The rows of a packed dtype become bytes.
BufferView rows_along(const char* operation, const BufferView& view, std::size_t axis);

/// Returns the distance in bytes between the rows of a view from `rows_along`.
std::int64_t row_pitch(const BufferView& rows);

/// Returns the bytes of the rows that `indices` name, in a view from `rows_along`.
ByteSet touched_bytes(const BufferView& rows, Indices indices);

/// Throws `OutOfRange` unless each index is from 0 to `count - 1`. The message calls the indexed
/// items `things`.
void check_indices(const char* operation, Indices indices, std::int64_t count, const char* things);

/// Returns, for each index, whether no equal index follows it. All must be below `count`.
std::vector<bool> last_occurrences(Indices indices, std::int64_t count);

}  // namespace ferry::detail
