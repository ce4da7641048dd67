#pragma once

#include <span>
#include <string>

#include <nanobind/nanobind.h>

#include <ferry/error.hpp>

namespace ferry::python {

/// Returns the Python exception object for `error`.
[[nodiscard]] nanobind::object to_exception(const Error& error);

/// Sets Python's error from the C++ exception that is being handled, for code that nanobind does
/// not wrap. An exception of an unknown kind becomes a `BufferError`.
void raise_current_exception() noexcept;

/// Issues each message as a `UserWarning`.
void warn_of(std::span<const std::string> warnings);

/// The name of an object's type, for a message.
[[nodiscard]] std::string class_name(nanobind::handle object);

}  // namespace ferry::python
