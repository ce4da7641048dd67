#include <string>

#include "element_types.hpp"
#include "errors.hpp"
#include "export.hpp"
#include "exported_memory.hpp"

namespace ferry::python {
namespace {

constexpr bool asks_for(int flags, int wanted) noexcept { return (flags & wanted) == wanted; }

bool has_requested_layout(const Py_buffer& buffer, int flags) {
  const auto meets = [&](int request, char order) {
    return !asks_for(flags, request) || PyBuffer_IsContiguous(&buffer, order);
  };
  return (asks_for(flags, PyBUF_STRIDES) || PyBuffer_IsContiguous(&buffer, 'C')) &&
         meets(PyBUF_C_CONTIGUOUS, 'C') && meets(PyBUF_F_CONTIGUOUS, 'F') &&
         meets(PyBUF_ANY_CONTIGUOUS, 'A');
}

/// The exception that ended this thread's last export, if it was not an `Exception`: for example,
/// `KeyboardInterrupt`.
constinit thread_local PyObject* last_interruption = nullptr;

void lend(nb::handle object, Py_buffer& buffer, int flags) {
  auto memory = std::make_unique<ExportedMemory>(nb::cast<const Viewable&>(object));
  const char* format = to_format(memory->dtype);
  const auto width = static_cast<Py_ssize_t>(dtype_bits(memory->dtype) / 8);
  if (width == 0 || (format == nullptr && asks_for(flags, PyBUF_FORMAT))) {
    throw nb::buffer_error(
        ("the buffer protocol has no " + to_string(memory->dtype) + "; use DLPack or as_bytes()")
            .c_str());
  }
  const bool writes = memory->may_write();
  if (!writes && asks_for(flags, PyBUF_WRITABLE)) throw nb::buffer_error("the memory is read-only");

  buffer = {.buf = memory->lend_to_host(writes),
            .len = static_cast<Py_ssize_t>(byte_size(memory->shape, memory->dtype)),
            .itemsize = width,
            .readonly = !writes,
            .ndim = static_cast<int>(memory->shape.size()),
            .format = asks_for(flags, PyBUF_FORMAT) ? const_cast<char*>(format) : nullptr,
            .shape = reinterpret_cast<Py_ssize_t*>(memory->shape.data()),
            .strides = reinterpret_cast<Py_ssize_t*>(memory->strides.data())};
  for (std::int64_t& stride : memory->strides) stride *= width;
  if (!has_requested_layout(buffer, flags)) throw nb::buffer_error("the view is not contiguous");
  if (!asks_for(flags, PyBUF_STRIDES)) buffer.strides = nullptr;
  if (!asks_for(flags, PyBUF_ND)) {
    buffer.ndim = 1;
    buffer.shape = nullptr;
  }
  buffer.obj = object.inc_ref().ptr();
  buffer.internal = memory.release();
}

}  // namespace

int get_buffer(PyObject* object, Py_buffer* buffer, int flags) noexcept {
  Py_CLEAR(last_interruption);
  try {
    lend(object, *buffer, flags);
    return 0;
  } catch (...) {
    buffer->obj = nullptr;
    raise_current_exception();
    if (is_main_thread() && !PyErr_ExceptionMatches(PyExc_Exception)) {
      nb::python_error interruption;
      last_interruption = interruption.value().inc_ref().ptr();
      interruption.restore();
    }
    return -1;
  }
}

void raise_if_export_was_interrupted() {
  if (last_interruption == nullptr) return;
  const nb::object raised = nb::steal(std::exchange(last_interruption, nullptr));
  PyErr_SetObject(raised.type().ptr(), raised.ptr());
  throw nb::python_error();
}

void release_buffer(PyObject* /*object*/, Py_buffer* buffer) noexcept {
  delete static_cast<ExportedMemory*>(buffer->internal);
}

nb::object export_bytes(const View& bytes, bool writable) {
  View lent(host_alias(bytes.value, writable), bytes.lease_holder());
  PyObject* view = PyMemoryView_FromObject(nb::cast(std::move(lent)).ptr());
  if (view == nullptr) throw nb::python_error();
  return nb::steal(view);
}

}  // namespace ferry::python
