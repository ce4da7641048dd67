#include <string>

#include "import.hpp"
#include "module.hpp"
#include "transfers.hpp"
#include "viewable.hpp"

namespace ferry::python {
namespace {

/// `TypedBuffer<T>` for a dtype that is known only at run time.
struct Elements {
  operator BufferView() const { return view; }

  [[nodiscard]] std::size_t size() const { return view.shape()->elements(); }
  [[nodiscard]] bool empty() const { return size() == 0; }
  [[nodiscard]] std::size_t size_bytes() const { return view.buffer().size(); }
  [[nodiscard]] DType dtype() const { return *view.dtype(); }
  [[nodiscard]] Device device() const { return view.buffer().device(); }

  friend std::string to_string(const Elements& self) {
    return "TypedBuffer(" + to_string(self.dtype()) + to_string(*self.view.shape()) + " on " +
           self.device().name() + ')';
  }

  BufferView view;
};

using BoundElements = Bound<Elements>;

Elements start_of(const Buffer& buffer, std::size_t length, DType dtype) {
  const Shape shape{length};
  return {BufferView(buffer, 0, byte_size(shape, dtype)).typed(dtype).shaped(shape)};
}

void allocate_elements(BoundElements* self, const Like<Device>& device, std::size_t length,
                       const Like<DType>& dtype) {
  new (self) BoundElements(without_gil([length, named = device.get(), type = dtype.get()] {
    return start_of(Buffer(named, {byte_size({length}, type), full_usage}), length, type);
  }));
}

Event copy_from(const BoundElements& self, const TensorLike& src,
                const std::optional<Stream>& stream) {
  return copy_views(self.view(), import_view(src, pointer_to(stream)), stream);
}

Event copy_from_host(const BoundElements& self, const TensorLike& src,
                     const std::optional<Stream>& stream) {
  const BufferView values = import_view(src, nullptr);
  return copy_views(self.view(), stream ? duplicate_on(Device::cpu(), values) : values, stream);
}

Event copy_to(const BoundElements& self, const TensorLike& dst,
              const std::optional<Stream>& stream) {
  return copy_views(import_destination(dst, pointer_to(stream)), self.view(), stream);
}

}  // namespace

void bind_typed_buffer(nb::module_& module) {
  bind_memory_class<Elements>(module, "TypedBuffer",
                              "A writable, one-dimensional tensor in a device's pooled memory.")
      .def("__init__", &allocate_elements, "device"_a, "length"_a, "dtype"_a,
           "Allocates `length` uninitialised elements on `device`.")
      .def_static(
          "from_allocation",
          [](const Bound<Buffer>& buffer, std::size_t length, const Like<DType>& dtype) {
            return BoundElements(start_of(buffer.value, length, dtype.get()),
                                 buffer.lease_holder());
          },
          "buffer"_a, "length"_a, "dtype"_a,
          "Views the start of an existing buffer as `length` elements, with no copy.")
      .def_prop_ro("size", &getter<Elements, &Elements::size>, "The number of elements.")
      .def_prop_ro("empty", &getter<Elements, &Elements::empty>,
                   "Whether the buffer has no elements.")
      .def_prop_ro(
          "size_bytes", &getter<Elements, &Elements::size_bytes>,
          "The size in bytes of the whole allocation, which may hold more than the elements.")
      .def_prop_ro("dtype", &getter<Elements, &Elements::dtype>, "The type of the elements.")
      .def_prop_ro("device", &getter<Elements, &Elements::device>,
                   "The device that holds the buffer.")
      .def(
          "device_ptr",
          [](const BoundElements& self) {
            return reinterpret_cast<std::uintptr_t>(self.view().device_ptr());
          },
          "Returns the address of the first element, for use inside `Stream.launch`.")
      .def("copy_from_host", &copy_from_host, "src"_a, "stream"_a = nb::none(),
           "Copies `src` into the buffer. Even with a stream, the values have been read when it "
           "returns, so the caller may change `src` at once.")
      .def("copy_from_buffer", &copy_from, "src"_a, "stream"_a = nb::none(),
           "Copies `src` into the buffer. It is the same as `copy_from`.")
      .def("copy_from", &copy_from, "src"_a, "stream"_a = nb::none(),
           "Copies `src` into the buffer, as `copy(self, src)` does.")
      .def("copy_to_host", &copy_to, "dst"_a, "stream"_a = nb::none(),
           "Copies the buffer to `dst`, as `copy(dst, self)` does.")
      .def(
          "fill",
          [](const BoundElements& self, const Like<Scalar>& value,
             const std::optional<Stream>& stream) {
            return fill_view(self.view(), value.get(), stream);
          },
          "value"_a, "stream"_a = nb::none(),
          "Sets every element to `value`, as `fill(self, value)` does.");
}

}  // namespace ferry::python
