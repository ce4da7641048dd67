#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include <ferry/buffer_view.hpp>
#include <ferry/event.hpp>
#include <ferry/strided_copy.hpp>

#pragma GCC visibility push(default)

/// Queries for callers that must not block on host access, such as event loops and languages that
/// handle signals. None of these functions waits for other work. An answer may be out of date at
/// once if another thread submits more work.
namespace ferry {

/// Returns the events that `view.as_bytes()` would wait for, without blocking. Work that touches
/// only the gaps of a strided view is left out.
[[nodiscard]] std::vector<Event> pending_writes(const BufferView& view);

/// Returns the events that `view.as_writable_bytes()` would wait for, without blocking. Work that
/// touches only the gaps of a strided view is left out.
[[nodiscard]] std::vector<Event> pending_accesses(const BufferView& view);

/// Returns whether the caller may read and write some of its own host memory right now: no work
/// uses the memory, and no work has failed to write it or its neighbours. This costs a fraction of
/// what `BufferView::wrap` does.
[[nodiscard]] bool is_settled(std::span<const std::byte> memory);

/// Copies within the caller's own host memory inside the call, with no views, stream or event, and
/// returns whether it did. `dst` and `src` point to the first element of each side. Work that other
/// threads submit meanwhile is not ordered after the copy.
///
/// It returns false and does nothing if either side fails `is_settled`, a trace is being recorded,
/// the sides may overlap, the destination may overlap itself, `copy` has rows or no elements, or a
/// dtype is packed or quantised. Use `ferry::copy` then.
[[nodiscard]] bool copy_if_settled(std::byte* dst, const std::byte* src,
                                   const backend::StridedCopy& copy);

}  // namespace ferry

#pragma GCC visibility pop
