#include "viewable.hpp"

#include <array>

#include "export.hpp"
#include "module.hpp"

namespace ferry::python {
namespace {

constinit PyTypeObject* viewable_type = nullptr;

/// The bytes from the view's offset to its end, as a `memoryview`.
nb::object bytes_of(const Viewable& self, bool writable) {
  const BufferView view = self.view();
  return export_bytes(View(BufferView(view, 0, view.size()), self.lease_holder()), writable);
}

/// Implements `__array__`. NumPy tries the buffer protocol first and hides its errors, so they are
/// raised from here.
nb::object to_numpy(nb::handle self, nb::handle dtype, nb::handle copy) {
  raise_if_export_was_interrupted();
  const nb::object numpy = nb::module_::import_("numpy");
  return numpy.attr("array")(numpy.attr("from_dlpack")(self), "dtype"_a = dtype, "copy"_a = copy);
}

}  // namespace

BufferView Viewable::view() const {
  if (lease_holder_ && !lease_holder_->lease) {
    throw Error(ErrorCode::InvalidState, "the view's lease has been released");
  }
  return make_view();
}

const Viewable* as_viewable(nb::handle object) noexcept {
  if (!PyObject_TypeCheck(object.ptr(), viewable_type) || !nb::inst_ready(object)) return nullptr;
  return nb::inst_ptr<Viewable>(object);
}

void bind_viewable(nb::module_& module) {
  static const std::array<PyType_Slot, 3> slots{{
      {Py_bf_getbuffer, reinterpret_cast<void*>(get_buffer)},
      {Py_bf_releasebuffer, reinterpret_cast<void*>(release_buffer)},
      {0, nullptr},
  }};
  nb::class_<Viewable> type(module, "Viewable", nb::type_slots(slots.data()),
                            "The base class of every buffer, view and array. Other libraries take "
                            "its memory with no copy, through DLPack or the buffer protocol.");
  viewable_type = reinterpret_cast<PyTypeObject*>(type.ptr());

  type.def(
          "view", [](const Viewable& self) { return View(self.view(), self.lease_holder()); },
          "Returns a view of all of the memory. For a lazy array, this submits its work.")
      .def(
          "as_bytes", [](const Viewable& self) { return bytes_of(self, false); },
          nb::sig("def as_bytes(self) -> memoryview"),
          "Waits for pending writes, and returns the bytes as a read-only `memoryview`. The memory "
          "must be visible to the host.")
      .def(
          "as_writable_bytes", [](const Viewable& self) { return bytes_of(self, true); },
          nb::sig("def as_writable_bytes(self) -> memoryview"),
          "Waits for pending reads and writes, and returns the bytes as a writable `memoryview`. "
          "The memory must be visible to the host.")
      .def("__dlpack__", &export_dlpack, nb::kw_only(), "stream"_a = nb::none(),
           "max_version"_a = nb::none(), "dl_device"_a = nb::none(), "copy"_a = nb::none(),
           "Exports the memory through DLPack. It waits for pending work on the memory, or on "
           "CUDA, orders `stream` after that work.")
      .def("__dlpack_device__", [](const Viewable& self) { return dlpack_device(self.view()); })
      .def("__array__", &to_numpy, "dtype"_a = nb::none(), "copy"_a = nb::none(),
           nb::sig("def __array__(self, dtype: typing.Any = None, copy: bool | None = None) -> "
                   "typing.Any"));
}

}  // namespace ferry::python
