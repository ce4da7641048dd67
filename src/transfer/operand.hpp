#pragma once

#include <memory>
#include <optional>
#include <string>

#include <ferry/buffer_view.hpp>

#include "runtime/operation.hpp"
#include "transfer/move.hpp"

/// Turns the user's views into accesses and moves. A function that takes an `operation` checks its
/// arguments, and names the operation in its errors.
namespace ferry::detail {

/// Each side of a transfer needs one of its two flags.
inline constexpr BufferUsage source_usage = BufferUsage::Read | BufferUsage::CopySrc;
inline constexpr BufferUsage destination_usage = BufferUsage::Write | BufferUsage::CopyDst;

/// Returns all of `storage` as a row-major tensor.
BufferView view_of(std::shared_ptr<Storage> storage, DType dtype, const Shape& shape);

inline Range range_of(const BufferView& view) { return {view.offset(), view.end_offset()}; }

/// Returns the bytes of a view's elements, without the gaps between them.
ByteSet touched_bytes(const BufferView& view);

/// Formats as in "f32[4, 8] (128 bytes)", or "128 bytes" if the view has no dtype.
std::string describe_contents(const BufferView& view);

/// Throws `UsageViolation` unless the view has one of the `accepted` flags, and `InvalidState` if
/// its lease has ended. The message calls the view `role`.
void check_usage(const char* operation, const char* role, const BufferView& view,
                 BufferUsage accepted);

/// Checks that a view may be the source of a copy, and returns the access.
Access read_access(const char* operation, const char* role, const BufferView& view);
/// Checks that a view may be the destination of a copy, and returns the access.
Access write_access(const char* operation, const BufferView& view);
/// Returns a write of every element of a view, without any check.
Access overwrite_access(const BufferView& view);

/// Throws `DeviceMismatch` unless the stream is on the device of either side, or both sides are
/// host memory.
void check_stream(const char* operation, const BufferView& dst, const BufferView& src,
                  const Timeline& timeline);

/// Returns the layout of a typed view. A view with no shape has one dimension.
Layout layout_of(const char* operation, const BufferView& view);

/// Throws `Unsupported` if the dtype is packed and the layout is more than a range of whole bytes.
void check_packing(const char* operation, DType dtype, const Layout& layout);

/// Returns the move between typed views of one shape, ignoring the first `skipped_axes` of each.
Move move_between(const BufferView& dst, const BufferView& src, std::size_t skipped_axes = 0);

/// Returns the move for `copy(dst, src)`, or nothing if there is nothing to move.
std::optional<Move> copy_move(const char* operation, const BufferView& dst, const BufferView& src);

/// Returns the move for `fill(dst, value)`, or nothing if there is nothing to fill.
std::optional<Move> fill_move(const char* operation, const BufferView& dst, const Scalar& value);

}  // namespace ferry::detail
