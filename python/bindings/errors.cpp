#include "errors.hpp"

#include <cerrno>
#include <map>

#include "module.hpp"

namespace ferry::python {
namespace {

struct ExceptionTypes {
  std::map<ErrorCode, nb::handle> by_code;
  // For the values of `errno` that have their own subclass of `OSError` in Python.
  std::map<int, nb::handle> by_error_number;
};

/// The table and its types are never destroyed, because an error may be raised during exit.
ExceptionTypes& exception_types() {
  static auto* const types = new ExceptionTypes;
  return *types;
}

nb::handle define_exception(nb::module_& module, const std::string& name, const nb::tuple& bases,
                            const char* doc) {
  const std::string qualified = nb::str(module.attr("__name__")).c_str() + ('.' + name);
  const nb::handle type = PyErr_NewExceptionWithDoc(qualified.c_str(), doc, bases.ptr(), nullptr);
  if (!type.is_valid()) throw nb::python_error();
  module.attr(name.c_str()) = type;
  return type;
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::object exception = to_exception(error);
    PyErr_SetObject(exception.type().ptr(), exception.ptr());
  }
}

}  // namespace

nb::object to_exception(const Error& error) {
  const ExceptionTypes& types = exception_types();
  const auto special = types.by_error_number.find(error.error_number());
  const nb::handle type =
      special == types.by_error_number.end() ? types.by_code.at(error.code()) : special->second;
  const std::string message = error.what();  // A path in the message need not be UTF-8.
  nb::object exception = type(
      nb::steal(PyUnicode_DecodeUTF8(message.data(), std::ssize(message), "backslashreplace")));
  if (error.error_number() != 0) {
    exception.attr("errno") = error.error_number();
    // Only `__dict__` keeps it through pickling.
    exception.attr("__dict__")["errno"] = error.error_number();
  }
  return exception;
}

void raise_current_exception() noexcept {
  try {
    translate(std::current_exception(), nullptr);
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_BufferError, error.what());
  }
}

void warn_of(std::span<const std::string> warnings) {
  for (const std::string& warning : warnings) {
    if (PyErr_WarnEx(PyExc_UserWarning, warning.c_str(), 1) != 0) throw nb::python_error();
  }
}

std::string class_name(nb::handle object) { return nb::inst_name(object).c_str(); }

void bind_errors(nb::module_& module) {
  nb::enum_<ErrorCode> codes(module, "ErrorCode",
                             "The kind of an error. Each exception class has one as its `code`.");
  const nb::handle base = define_exception(
      module, "Error", nb::make_tuple(nb::handle(PyExc_RuntimeError)),
      "The base class of the library's exceptions. There is a subclass for each `ErrorCode`.");
  const auto define = [&](const char* name, ErrorCode code, nb::handle builtin, const char* doc) {
    codes.value(name, code);
    const nb::handle type = define_exception(
        module, std::string(name) + "Error",
        builtin.is_valid() ? nb::make_tuple(builtin, base) : nb::make_tuple(base), doc);
    type.attr("code") = code;
    exception_types().by_code[code] = type;
  };

  using enum ErrorCode;
  define("InvalidArgument", InvalidArgument, PyExc_ValueError,
         "The arguments make no sense, or disagree with each other.");
  define("OutOfRange", OutOfRange, PyExc_IndexError,
         "An offset, size, axis or index lies outside what it refers to.");
  define(
      "OutOfMemory", OutOfMemory, PyExc_MemoryError,
      "There is not enough memory, or a limit or a budget was reached. The library stays usable.");
  define("Unsupported", Unsupported, PyExc_NotImplementedError,
         "The device or the dtype cannot do this.");
  define("NoDevice", NoDevice, {}, "The device is absent or would not open.");
  define("DeviceMismatch", DeviceMismatch, PyExc_ValueError,
         "The stream, event or memory belongs to another device.");
  define("UsageViolation", UsageViolation, PyExc_ValueError,
         "The memory is read-only, lacks a usage flag or is hidden from the host.");
  define("InvalidState", InvalidState, {},
         "An object was used after it was consumed or inherited through a fork, or a wait could "
         "never end.");
  define("Io", Io, PyExc_OSError, "A file could not be opened, read or written.");
  define("BadFormat", BadFormat, PyExc_ValueError, "A file is not a valid checkpoint.");
  define("DeviceLost", DeviceLost, {}, "The device has failed for good.");
  define("TaskFailed", TaskFailed, {}, "A user's function raised an exception.");
  define("Cancelled", Cancelled, {}, "A stop token ended the work.");

  const auto define_io = [&](const char* name, nb::handle builtin, const char* doc,
                             std::initializer_list<int> error_numbers) {
    const nb::handle type =
        define_exception(module, name, nb::make_tuple(builtin, exception_types().by_code[Io]), doc);
    for (const int number : error_numbers) exception_types().by_error_number[number] = type;
  };
  define_io("MissingFileError", PyExc_FileNotFoundError, "The path does not exist.", {ENOENT});
  define_io("PermissionDeniedError", PyExc_PermissionError,
            "The user lacks permission for the path.", {EACCES, EPERM});
  define_io("IsAFolderError", PyExc_IsADirectoryError, "A folder is where a file should be.",
            {EISDIR});
  // `NotAFolderError` is a `MissingFileError` too, because the path leads to no file.
  exception_types().by_error_number[ENOTDIR] =
      define_exception(module, "NotAFolderError",
                       nb::make_tuple(nb::handle(PyExc_NotADirectoryError),
                                      exception_types().by_error_number[ENOENT]),
                       "A file is where a folder should be.");
  nb::register_exception_translator(translate);
}

}  // namespace ferry::python
