#pragma once

#include <cstdint>
#include <utility>

#include <ferry/buffer_view.hpp>
#include <ferry/event.hpp>
#include <ferry/scalar.hpp>
#include <ferry/stream.hpp>

#pragma GCC visibility push(default)

/// Transfers between any two devices. Each call checks its arguments and throws before anything
/// changes, and otherwise returns an event without waiting. The work runs after the stream's
/// earlier work, and after any conflicting access to the same bytes on any stream.
///
/// The stream must belong to the device of one side, or the call throws `DeviceMismatch`; work on
/// host memory alone may use any stream. If source and destination overlap, the source is read
/// first.
namespace ferry {

/// Copies `src` to `dst`, without waiting, and changes layout and dtype in the same pass. A side
/// that has no dtype or no shape takes the other's.
///
/// Throws `InvalidArgument` if the shapes or sizes differ, `UsageViolation` if `dst` is read-only,
/// and `Unsupported` for a cast from or to a packed or quantised dtype.
Event copy(const BufferView& dst, const BufferView& src, const Stream& stream);

/// Sets every element of `dst` to `value`, cast to the view's dtype, without waiting. An untyped
/// view takes the dtype of `value`, and zero fills a view of any size and dtype. Throws
/// `UsageViolation` if `dst` is read-only.
Event fill(const BufferView& dst, const Scalar& value, const Stream& stream);

/// Copies `dst[i] = src[indices[i]]` along the first axis, without waiting, and casts as `copy`
/// does. `indices` is a one-dimensional view of integers on any device. An index out of range gives
/// `OutOfRange`, which the call throws if the host can read the indices now, and which otherwise
/// fails the event.
Event gather(const BufferView& dst, const BufferView& src, const BufferView& indices,
             const Stream& stream);

/// Copies `dst[indices[i]] = src[i]` along the first axis, and otherwise works as `gather` does. If
/// an index is repeated, its last row wins.
Event scatter(const BufferView& dst, const BufferView& src, const BufferView& indices,
              const Stream& stream);

/// Gathers rows by a list of indices, which is read and checked before the call returns.
Event gather(const BufferView& dst, const BufferView& src, List<std::int64_t> indices,
             const Stream& stream);
/// Scatters rows by a list of indices, which is read and checked before the call returns.
Event scatter(const BufferView& dst, const BufferView& src, List<std::int64_t> indices,
              const Stream& stream);

/// Gathers along any axis: for axis 1, `dst[:, i] = src[:, indices[i]]`. A negative axis counts
/// from the end.
Event gather(const BufferView& dst, const BufferView& src, const BufferView& indices,
             const Stream& stream, std::int64_t axis);
/// Scatters along any axis: for axis 1, `dst[:, indices[i]] = src[:, i]`. A negative axis counts
/// from the end.
Event scatter(const BufferView& dst, const BufferView& src, const BufferView& indices,
              const Stream& stream, std::int64_t axis);
/// Gathers along any axis, by a list of indices that is read before the call returns.
Event gather(const BufferView& dst, const BufferView& src, List<std::int64_t> indices,
             const Stream& stream, std::int64_t axis);
/// Scatters along any axis, by a list of indices that is read before the call returns.
Event scatter(const BufferView& dst, const BufferView& src, List<std::int64_t> indices,
              const Stream& stream, std::int64_t axis);

/// One copy of a `copy_batch`: the destination first, and then the source.
using CopyPair = std::pair<BufferView, BufferView>;

/// Makes many copies as one operation, without waiting. The result is the same as making them in
/// order, but they succeed or fail together. Throws as `copy` does, naming the pair.
Event copy_batch(List<CopyPair> pairs, const Stream& stream);

}  // namespace ferry

#pragma GCC visibility pop
