#pragma once

#include <span>
#include <string>

#include <nanobind/nanobind.h>

#include <ferry/error.hpp>

namespace ferry::python {

/// The exception that `error` is raised as.
[[nodiscard]] nanobind::object to_exception(const Error& error);

/// Sets Python's error from the exception being handled, where nanobind is not there to do it. One
/// of no known kind becomes a `BufferError`.
void raise_current_exception() noexcept;

/// Issues each as a `UserWarning`.
void warn_of(std::span<const std::string> warnings);

/// The name of an object's type, for a message.
[[nodiscard]] std::string class_name(nanobind::handle object);

}  // namespace ferry::python
