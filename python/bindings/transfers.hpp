#pragma once

#include <optional>

#include <ferry/event.hpp>

#include "arguments.hpp"
#include "wait.hpp"

/// Transfers with Python's convention: a call with no stream has finished when it returns.
namespace ferry::python {

/// Calls `submit` with a private stream, and waits for its event. On the CPU that wait cannot be
/// interrupted, so the caller must first have waited for the conflicting work.
template <class Submit>
Event run_blocking(const Device& device, Submit submit) {
  const Event event = without_gil([&] {
    if (device != Device::cpu()) return submit(Stream(device));
    Event submitted = submit(Stream::synchronous());
    submitted.synchronize();
    return submitted;
  });
  wait(event);
  return event;
}

/// As `wait_ignoring_failures`, for the work that conflicts with reading or writing `rows` of a
/// table.
void wait_for_rows(const BufferView& table, std::int64_t axis, List<std::int64_t> rows,
                   bool writes);

Event copy_views(const BufferView& dst, const BufferView& src, const std::optional<Stream>& stream);

Event fill_view(const BufferView& dst, const Scalar& value, const std::optional<Stream>& stream);

/// Blocks, and returns a row-major copy of the view in new, writable memory on `device`.
[[nodiscard]] BufferView duplicate_on(const Device& device, const BufferView& view);

/// Returns the device of the first view that is not in host memory, or else the CPU.
[[nodiscard]] Device device_for(List<BufferView> views);

/// Every flag by which a copy, a kernel or the host can use memory.
inline constexpr BufferUsage full_usage = BufferUsage::StorageReadWrite | BufferUsage::CopySrc |
                                          BufferUsage::CopyDst | BufferUsage::MapRead |
                                          BufferUsage::MapWrite;

[[nodiscard]] inline const Stream* pointer_to(const std::optional<Stream>& stream) noexcept {
  return stream ? &*stream : nullptr;
}

}  // namespace ferry::python
