#pragma once

#include <optional>

#include <ferry/event.hpp>

#include "arguments.hpp"
#include "wait.hpp"

/// Transfers as Python has them: with no stream, each has finished when it returns.
namespace ferry::python {

/// Calls `submit` with a private stream, and waits. The caller has waited out what is in its way,
/// so Ctrl-C finds the work either not submitted, or on the CPU, sure to end soon.
template <class Submit>
Event run_to_end(const Device& device, Submit submit) {
  const Event event = without_gil([&] {
    if (device != Device::cpu()) return submit(Stream(device));
    Event submitted = submit(Stream::synchronous());
    submitted.synchronize();
    return submitted;
  });
  wait(event);
  return event;
}

/// As `wait_out`, for the work in the way of reading or writing some of a table's rows.
void wait_out_rows(const BufferView& table, std::int64_t axis, List<std::int64_t> rows,
                   bool writes);

Event copy_views(const BufferView& dst, const BufferView& src, const std::optional<Stream>& stream);

Event fill_view(const BufferView& dst, const Scalar& value, const std::optional<Stream>& stream);

/// A row-major copy in new, writable memory.
[[nodiscard]] BufferView duplicate_on(const Device& device, const BufferView& view);

/// The device on whose stream work on these views belongs.
[[nodiscard]] Device device_for(List<BufferView> views);

/// Every flag by which a copy, a kernel or the host can use memory.
inline constexpr BufferUsage full_usage = BufferUsage::StorageReadWrite | BufferUsage::CopySrc |
                                          BufferUsage::CopyDst | BufferUsage::MapRead |
                                          BufferUsage::MapWrite;

[[nodiscard]] inline const Stream* pointer_to(const std::optional<Stream>& stream) noexcept {
  return stream ? &*stream : nullptr;
}

}  // namespace ferry::python
