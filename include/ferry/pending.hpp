#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include <ferry/buffer_view.hpp>
#include <ferry/event.hpp>
#include <ferry/strided_copy.hpp>

#pragma GCC visibility push(default)

/// What stands between the host and some memory, for callers that must not simply block: event
/// loops, and languages that handle signals. None of these waits for other work. Another thread may
/// submit more at any moment.
namespace ferry {

/// The work that `view.as_bytes()` would wait for, apart from that in the gaps of a strided view.
[[nodiscard]] std::vector<Event> pending_writes(const BufferView& view);

/// The same for `view.as_writable_bytes()`.
[[nodiscard]] std::vector<Event> pending_accesses(const BufferView& view);

/// Whether the caller may read and write its own host memory at once: no work uses it, and none has
/// failed to write it or its neighbours. Asking costs a fraction of wrapping it.
[[nodiscard]] bool is_settled(std::span<const std::byte> memory);

/// Copies within the caller's own host memory, with no views, stream or event, and says whether it
/// did. The pointers are to each side's first element. It does nothing if either side is not
/// settled, if a trace is being recorded, or if the copy needs more than a kernel: the sides may
/// overlap, the destination may overlap itself, there are rows or no elements, or the dtypes are
/// not plain numbers. Work that other threads submit meanwhile is not ordered after it.
[[nodiscard]] bool copy_if_settled(std::byte* dst, const std::byte* src,
                                   const backend::StridedCopy& copy);

}  // namespace ferry

#pragma GCC visibility pop
