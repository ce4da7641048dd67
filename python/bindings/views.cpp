#include "import.hpp"
#include "module.hpp"
#include "viewable.hpp"

namespace ferry::python {
namespace {

using Integers = std::vector<std::int64_t>;

void construct_view(View* self, const TensorLike& tensor, std::size_t offset,
                    std::optional<std::size_t> size) {
  BufferView view = import_view(tensor, nullptr);
  if (offset > 0 || size) {
    view = BufferView(view, offset, size.value_or(view.size() - std::min(offset, view.size())));
  }
  const Viewable* own = as_viewable(tensor.object);
  new (self) View(std::move(view), own ? own->lease_holder() : nullptr);
}

}  // namespace

void bind_views(nb::module_& module) {
  bind_memory_class<BufferView>(module, "BufferView",
                                "Some of a buffer's bytes, perhaps seen as a strided tensor. "
                                "Making one moves no data.")
      .def("__init__", &construct_view, "tensor"_a, "offset"_a = 0, "size"_a = nb::none(),
           "Views any tensor, and keeps it alive. An offset or a size picks untyped bytes.")
      .def_prop_ro("buffer",
                   [](const View& self) { return Bound(self.value.buffer(), self.lease_holder()); })
      .def_prop_ro("offset", &ask<BufferView, &BufferView::offset>,
                   "The lowest byte that the view touches.")
      .def_prop_ro("size", &ask<BufferView, &BufferView::size>,
                   "The bytes from there to its highest.")
      .def_prop_ro("end_offset", &ask<BufferView, &BufferView::end_offset>)
      .def_prop_ro("dtype", &ask<BufferView, &BufferView::dtype>)
      .def_prop_ro("shape", &ask<BufferView, &BufferView::shape>)
      .def_prop_ro(
          "strides",
          [](const View& self) {
            return nb::typed<nb::tuple, int, nb::ellipsis>(nb::cast(self.value.strides()));
          },
          "In elements.")
      .def_prop_ro("is_contiguous", &ask<BufferView, &BufferView::is_contiguous>)
      .def(
          "device_ptr",
          [](const View& self) {
            return reinterpret_cast<std::uintptr_t>(self.view().device_ptr());
          },
          "The address of the first element, for use inside `Stream.launch`.")
      .def(
          "typed",
          [](const View& self, const Like<DType>& dtype) {
            return View(self.value.typed(dtype.get()), self.lease_holder());
          },
          "dtype"_a, "The same bytes as another dtype.")
      .def(
          "shaped",
          [](const View& self, const Like<Shape>& shape) {
            return View(self.value.shaped(shape.get()), self.lease_holder());
          },
          "shape"_a, "A row-major tensor at the start of this view, which must be contiguous.")
      .def(
          "strided",
          [](const View& self, const Integers& strides) {
            return View(self.value.strided(strides), self.lease_holder());
          },
          "strides"_a, "Other strides, from the same first element.")
      .def(
          "strided",
          [](const View& self, const Like<Shape>& shape, const Integers& strides) {
            return View(self.value.strided(shape.get(), strides), self.lease_holder());
          },
          "shape"_a, "strides"_a, "Another shape as well.")
      .def(
          "permuted",
          [](const View& self, const Integers& axes) {
            return View(self.value.permuted(axes), self.lease_holder());
          },
          "axes"_a, "Axis `i` of the result is axis `axes[i]` of this view.")
      .def(
          "sliced",
          [](const View& self, std::int64_t axis, std::optional<std::int64_t> start,
             std::optional<std::int64_t> stop, std::int64_t step) {
            return View(self.value.sliced(axis, start, stop, step), self.lease_holder());
          },
          "axis"_a, "start"_a = nb::none(), "stop"_a = nb::none(), "step"_a = 1,
          "NumPy's `start:stop:step` along one axis.");
}

}  // namespace ferry::python
