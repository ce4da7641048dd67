#pragma once

#include <optional>

#include <ferry/buffer_view.hpp>
#include <ferry/event.hpp>

namespace ferry::detail {

/// Makes a small copy in host memory inside this call, if it has nothing to wait for, and returns
/// its event. An operation would cost as much as the copy, or several times that. Any other copy is
/// left to the caller: the result is empty and nothing has changed. May throw what `make_copy`
/// would.
std::optional<Event> copy_immediately(const char* operation, const BufferView& dst,
                                      const BufferView& src, Timeline& timeline);

}  // namespace ferry::detail
