#pragma once

#include <optional>
#include <utility>

#include <nanobind/nanobind.h>

#include "viewable.hpp"

/// The two protocols by which other libraries take the library's memory.
namespace ferry::python {

/// DLPack's type of device and its index, or its major and minor version.
using IntPair = std::pair<int, int>;

/// `__dlpack_device__` and `__dlpack__`, as the array API standard has them.
[[nodiscard]] IntPair dlpack_device(const BufferView& view);
[[nodiscard]] nb::object export_dlpack(const Viewable& self, const std::optional<nb::int_>& stream,
                                       std::optional<IntPair> max_version,
                                       std::optional<IntPair> dl_device, std::optional<bool> copy);

/// The slots of the buffer protocol.
int get_buffer(PyObject* object, Py_buffer* buffer, int flags) noexcept;
void release_buffer(PyObject* object, Py_buffer* buffer) noexcept;

/// A `memoryview` of an untyped view.
[[nodiscard]] nb::object export_bytes(const View& bytes, bool writable);

/// Raises again what interrupted the last `get_buffer`, if anything did, for a caller that hid it.
void raise_if_export_was_interrupted();

}  // namespace ferry::python
