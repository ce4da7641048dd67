#pragma once

#include <functional>
#include <string>

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "gil.hpp"

namespace ferry::python {

using namespace nb::literals;

// Each function binds one part of the module. A type must be bound before any function that has a
// default argument of that type.
void bind_errors(nb::module_& module);
void bind_enums(nb::module_& module);
void bind_devices(nb::module_& module);
void bind_memory(nb::module_& module);
void bind_streams(nb::module_& module);
void bind_viewable(nb::module_& module);
void bind_buffers(nb::module_& module);
void bind_views(nb::module_& module);
void bind_transfers(nb::module_& module);
void bind_typed_buffer(nb::module_& module);
void bind_arrays(nb::module_& module);
void bind_host_transfers(nb::module_& module);
void bind_checkpoints(nb::module_& module);
void bind_mapped_file(nb::module_& module);
void bind_saves(nb::module_& module);
void bind_conversions(nb::module_& module);
void bind_pager(nb::module_& module);
void bind_block_cache(nb::module_& module);

/// Binds a class that prints as its `to_string` does.
template <class T>
nb::class_<T> bind_class(nb::module_& module, const char* name, const char* doc) {
  nb::class_<T> type(module, name, doc);
  type.def("__repr__", [](const T& value) { return to_string(value); });
  return type;
}

/// Gives a class the `==` of its C++ type, and its hash if it has one.
template <class T>
nb::class_<T> with_equality(nb::class_<T> type) {
  type.def(
      "__eq__", [](const T& a, const T& b) { return a == b; }, nb::is_operator(),
      nb::sig("def __eq__(self, other: object, /) -> bool"));
  if constexpr (std::is_default_constructible_v<std::hash<T>>) {
    type.def("__hash__", [](const T& value) { return std::hash<T>()(value); });
  }
  return type;
}

}  // namespace ferry::python
