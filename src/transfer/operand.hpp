#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <ferry/buffer_view.hpp>

#include "runtime/operation.hpp"
#include "transfer/move.hpp"

/// Between the user's views and moves. What takes an `operation` checks, and names it in errors.
namespace ferry::detail {

/// Each side of a transfer needs one of its two flags.
inline constexpr BufferUsage source_usage = BufferUsage::Read | BufferUsage::CopySrc;
inline constexpr BufferUsage destination_usage = BufferUsage::Write | BufferUsage::CopyDst;

/// All of `storage` as a row-major tensor.
BufferView view_of(std::shared_ptr<Storage> storage, DType dtype, const Shape& shape);

inline Range range_of(const BufferView& view) { return {view.offset(), view.end_offset()}; }

/// The bytes of its elements.
ByteSet touched_bytes(const BufferView& view);

/// "f32[4, 8] (128 bytes)", or "128 bytes" if it has no dtype.
std::string describe_contents(const BufferView& view);

/// Throws `UsageViolation` unless the view has one of the `accepted` flags. `role` is what the
/// message calls it.
void check_usage(const char* operation, const char* role, const BufferView& view,
                 BufferUsage accepted);

/// A view that may be the source of a copy.
Access read_access(const char* operation, const char* role, const BufferView& view);
/// A view that may be the destination of a copy.
Access write_access(const char* operation, const BufferView& view);
/// A write of every element of a view, unchecked.
Access overwrite_access(const BufferView& view);

// These four go by the bounds of each access, which errs on the safe side.

/// Whether the two have any address in common.
bool overlap(const Access& a, const Access& b) noexcept;

/// Whether no write overlaps any other access.
bool are_independent(const std::vector<Access>& accesses);

/// For the accesses of one operation, in order: leaves out the bytes of each read that an earlier
/// one has overwritten, since whatever failure lay in them is gone by then.
std::vector<Access> without_reads_of_own_writes(const std::vector<Access>& accesses);

/// Gives each of these writes a round, so that it comes after the earlier ones that it overlaps.
std::vector<std::size_t> rounds_for(const std::vector<Access>& writes);

/// Throws `DeviceMismatch` unless the stream is on the device of either side, or both sides are
/// host memory.
void check_stream(const char* operation, const BufferView& dst, const BufferView& src,
                  const Timeline& timeline);

/// The layout of a typed view: one dimension if it has no shape.
Layout layout_of(const char* operation, const BufferView& view);

/// Throws `Unsupported` if the dtype is packed and the layout is more than a range of whole bytes.
void check_packing(const char* operation, DType dtype, const Layout& layout);

/// The move between typed views of one shape, ignoring the first `skipped_axes` of each.
Move move_between(const BufferView& dst, const BufferView& src, std::size_t skipped_axes = 0);

/// The move for `copy(dst, src)`. Empty if there is nothing to move.
std::optional<Move> copy_move(const char* operation, const BufferView& dst, const BufferView& src);

/// The move for `fill(dst, value)`. Empty if there is nothing to fill.
std::optional<Move> fill_move(const char* operation, const BufferView& dst, const Scalar& value);

}  // namespace ferry::detail
