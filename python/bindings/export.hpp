#pragma once

#include <optional>
#include <utility>

#include <nanobind/nanobind.h>

#include "viewable.hpp"

/// The two protocols by which other libraries take the library's memory.
namespace ferry::python {

/// A DLPack device (its type and index), or a DLPack version (major and minor).
using IntPair = std::pair<int, int>;

/// `__dlpack_device__` and `__dlpack__`, as the array API standard has them.
[[nodiscard]] IntPair dlpack_device(const BufferView& view);
[[nodiscard]] nb::object export_dlpack(const Viewable& self, const std::optional<nb::int_>& stream,
                                       std::optional<IntPair> max_version,
                                       std::optional<IntPair> dl_device, std::optional<bool> copy);

/// The slots of the buffer protocol.
int get_buffer(PyObject* object, Py_buffer* buffer, int flags) noexcept;
void release_buffer(PyObject* object, Py_buffer* buffer) noexcept;

/// Waits for pending work on an untyped view, and returns a `memoryview` of it.
[[nodiscard]] nb::object export_bytes(const View& bytes, bool writable);

/// If Ctrl-C interrupted the last `get_buffer`, raises that exception again. NumPy hides the errors
/// of the buffer protocol.
void raise_if_export_was_interrupted();

}  // namespace ferry::python
