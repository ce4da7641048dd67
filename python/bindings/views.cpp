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
                                "A range of a buffer's bytes, which may have a dtype, a shape and "
                                "strides. Making a view moves no data.")
      .def("__init__", &construct_view, "tensor"_a, "offset"_a = 0, "size"_a = nb::none(),
           "Views any tensor with no copy, and keeps it alive. With `offset` or `size`, the view "
           "is that range of plain bytes.")
      .def_prop_ro(
          "buffer",
          [](const View& self) { return Bound(self.value.buffer(), self.lease_holder()); },
          "The buffer that the view lies in.")
      .def_prop_ro("offset", &getter<BufferView, &BufferView::offset>,
                   "The offset in the buffer of the lowest byte that the view touches.")
      .def_prop_ro("size", &getter<BufferView, &BufferView::size>,
                   "The number of bytes from the lowest that the view touches to the highest, "
                   "including any gaps.")
      .def_prop_ro("end_offset", &getter<BufferView, &BufferView::end_offset>,
                   "The offset in the buffer just past the highest byte that the view touches.")
      .def_prop_ro("dtype", &getter<BufferView, &BufferView::dtype>,
                   "The type of the elements, or `None` for plain bytes.")
      .def_prop_ro("shape", &getter<BufferView, &BufferView::shape>,
                   "The extent of each axis, or `None` if the view has no shape.")
      .def_prop_ro(
          "strides",
          [](const View& self) {
            return nb::typed<nb::tuple, int, nb::ellipsis>(nb::cast(self.value.strides()));
          },
          "The distance between neighbours along each axis, in elements.")
      .def_prop_ro("is_contiguous", &getter<BufferView, &BufferView::is_contiguous>,
                   "Whether the elements are in row-major order with no gaps.")
      .def(
          "device_ptr",
          [](const View& self) {
            return reinterpret_cast<std::uintptr_t>(self.view().device_ptr());
          },
          "Returns the address of the first element, for use inside `Stream.launch`.")
      .def(
          "typed",
          [](const View& self, const Like<DType>& dtype) {
            return View(self.value.typed(dtype.get()), self.lease_holder());
          },
          "dtype"_a, "Returns a view of the same bytes as elements of `dtype`. Nothing is cast.")
      .def(
          "shaped",
          [](const View& self, const Like<Shape>& shape) {
            return View(self.value.shaped(shape.get()), self.lease_holder());
          },
          "shape"_a,
          "Returns a row-major view with that shape, at the start of this view, which must be "
          "contiguous.")
      .def(
          "strided",
          [](const View& self, const Integers& strides) {
            return View(self.value.strided(strides), self.lease_holder());
          },
          "strides"_a,
          "Returns a view with other strides, in elements, from the same first element.")
      .def(
          "strided",
          [](const View& self, const Like<Shape>& shape, const Integers& strides) {
            return View(self.value.strided(shape.get(), strides), self.lease_holder());
          },
          "shape"_a, "strides"_a,
          "Returns a view with another shape and other strides, from the same first element.")
      .def(
          "permuted",
          [](const View& self, const Integers& axes) {
            return View(self.value.permuted(axes), self.lease_holder());
          },
          "axes"_a,
          "Returns a view with its axes reordered: axis `i` of the result is axis `axes[i]` of "
          "this view.")
      .def(
          "sliced",
          [](const View& self, std::int64_t axis, std::optional<std::int64_t> start,
             std::optional<std::int64_t> stop, std::int64_t step) {
            return View(self.value.sliced(axis, start, stop, step), self.lease_holder());
          },
          "axis"_a, "start"_a = nb::none(), "stop"_a = nb::none(), "step"_a = 1,
          "Returns a view of NumPy's `start:stop:step` along one axis.");

  module.def(
      "empty",
      [](const Like<Shape>& shape, const Like<DType>& dtype,
         const std::optional<Like<Device>>& device) {
        return View(without_gil([extents = shape.get(), type = dtype.get(), on = get(device)] {
          return empty(extents, type, on ? *on : Device::best());
        }));
      },
      "shape"_a, "dtype"_a, "device"_a = nb::none(),
      "Allocates a writable, uninitialised, row-major tensor. The default device is the best one.");
}

}  // namespace ferry::python
