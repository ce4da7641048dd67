#pragma once

#include <cstdint>
#include <utility>

#include <ferry/buffer_view.hpp>
#include <ferry/event.hpp>
#include <ferry/scalar.hpp>
#include <ferry/stream.hpp>

#pragma GCC visibility push(default)

/// Moving data between any two devices. Each call throws what can be known at once, before anything
/// changes, and otherwise returns without waiting. The work runs after the stream's earlier work,
/// and after conflicting accesses to the same bytes on any stream.
///
/// The stream belongs to the device of either side; work on host memory alone takes any stream.
/// Where source and destination overlap, the source is read first.
namespace ferry {

/// Copies typed views of equal shape, changing layout and dtype in the same pass, or untyped views
/// of equal size. A side with no dtype or no shape takes the other's.
Event copy(const BufferView& dst, const BufferView& src, const Stream& stream);

/// Sets every element to `value`, cast to the view's dtype. An untyped view takes the dtype of
/// `value`; zero fills a view of any size and dtype.
Event fill(const BufferView& dst, const Scalar& value, const Stream& stream);

/// `dst[i] = src[indices[i]]` along the first axis, casting as `copy` does. `indices` is a vector
/// of integers on any device. An index out of range is `OutOfRange`: thrown here if the host can
/// read the indices now, and otherwise left on the event.
Event gather(const BufferView& dst, const BufferView& src, const BufferView& indices,
             const Stream& stream);

/// `dst[indices[i]] = src[i]`, as `gather`. Of duplicate indices, the last one wins.
Event scatter(const BufferView& dst, const BufferView& src, const BufferView& indices,
              const Stream& stream);

/// The same, with indices that are read before the call returns.
Event gather(const BufferView& dst, const BufferView& src, List<std::int64_t> indices,
             const Stream& stream);
Event scatter(const BufferView& dst, const BufferView& src, List<std::int64_t> indices,
              const Stream& stream);

/// The same four along any axis, as in `dst[:, i] = src[:, indices[i]]`. A negative axis counts
/// from the end.
Event gather(const BufferView& dst, const BufferView& src, const BufferView& indices,
             const Stream& stream, std::int64_t axis);
Event scatter(const BufferView& dst, const BufferView& src, const BufferView& indices,
              const Stream& stream, std::int64_t axis);
Event gather(const BufferView& dst, const BufferView& src, List<std::int64_t> indices,
             const Stream& stream, std::int64_t axis);
Event scatter(const BufferView& dst, const BufferView& src, List<std::int64_t> indices,
              const Stream& stream, std::int64_t axis);

/// A destination and its source.
using CopyPair = std::pair<BufferView, BufferView>;

/// Many copies as one operation, with the result of making them in order. They succeed or fail
/// together.
Event copy_batch(List<CopyPair> pairs, const Stream& stream);

}  // namespace ferry

#pragma GCC visibility pop
