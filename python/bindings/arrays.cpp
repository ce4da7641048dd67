#include <ferry/array.hpp>

#include "exported_memory.hpp"
#include "import.hpp"
#include "module.hpp"
#include "transfers.hpp"
#include "viewable.hpp"
#include "wait.hpp"

namespace ferry::python {
namespace {

using BoundArray = Bound<Array>;
using MaybeDevice = std::optional<Like<Device>>;
using MaybeStream = std::optional<Stream>;
using Producer = nb::typed<nb::callable, nb::object(View, std::vector<View>)>;
using KernelProducer = nb::typed<nb::callable, nb::object(View, std::vector<View>, std::uintptr_t)>;

std::vector<Array> values_of(const std::vector<BoundArray>& arrays) {
  std::vector<Array> values;
  values.reserve(arrays.size());
  for (const BoundArray& array : arrays) values.push_back(array.value);
  return values;
}

void evaluate(const Array& array) {
  wait(without_gil([array] { return async_eval_with_event({array}); }));
}

/// An array stays lazy only on a stream that the caller gave.
BoundArray finish(Array array, const Placement& placement) {
  if (placement.blocks) evaluate(array);
  return array;
}

/// Derives a new array from `self` with `step`. With no stream, the work runs on `self`'s device.
template <class Step>
BoundArray derive(const BoundArray& self, const MaybeStream& stream, Step step) {
  const Array array = self.value;
  const Placement placement(stream, stream ? std::nullopt : std::optional(array.device()));
  return finish(step(array, placement.stream), placement);
}

BoundArray from_host(const TensorLike& values, const MaybeDevice& device,
                     const MaybeStream& stream) {
  const Placement placement(stream, get(device));
  BufferView view = import_view(values, nullptr);
  const DType dtype = view.dtype().value_or(DType::U8);
  const Shape shape = view.shape().value_or(Shape{view.size() * 8 / dtype_bits(dtype)});
  if (!view.is_contiguous() || view.buffer().device() != Device::cpu()) {
    view = duplicate_on(Device::cpu(), view);
  }
  const std::span<const std::byte> bytes = wait_for_bytes(view, false);
  return finish(
      without_gil([&] { return Array::from_host(bytes, shape, dtype, placement.stream); }),
      placement);
}

BoundArray zeros(const Like<Shape>& shape, const Like<DType>& dtype, const MaybeDevice& device,
                 const MaybeStream& stream) {
  const Placement placement(stream, get(device));
  return finish(Array::zeros(shape.get(), dtype.get(), placement.stream), placement);
}

BoundArray full(const Like<Shape>& shape, const Like<Scalar>& value, const Like<DType>& dtype,
                const MaybeDevice& device, const MaybeStream& stream) {
  const Placement placement(stream, get(device));
  return finish(Array::full(shape.get(), value.get().astype(dtype.get()), placement.stream),
                placement);
}

BoundArray defer(const Like<Shape>& shape, const Like<DType>& dtype,
                 const std::vector<BoundArray>& inputs, const Producer& producer,
                 const Stream& stream) {
  const auto produce = [call = Callback(producer)](const BufferView& output,
                                                   const std::vector<BufferView>& views) {
    call(View(host_alias(output, true).typed(*output.dtype()).shaped(*output.shape())),
         std::vector<View>(views.begin(), views.end()));
  };
  return Array::defer(shape.get(), dtype.get(), values_of(inputs), Array::Producer(produce),
                      stream);
}

BoundArray defer_launch(const Like<Shape>& shape, const Like<DType>& dtype,
                        const std::vector<BoundArray>& inputs, const KernelProducer& producer,
                        const Stream& stream) {
  const auto produce = [call = Callback(producer)](const BufferView& output,
                                                   const std::vector<BufferView>& views,
                                                   void* native) {
    call(View(output), std::vector<View>(views.begin(), views.end()),
         reinterpret_cast<std::uintptr_t>(native));
  };
  return Array::defer(shape.get(), dtype.get(), values_of(inputs), Array::KernelProducer(produce),
                      stream);
}

void bind_creation(nb::class_<BoundArray, Viewable>& type) {
  type.def_static("from_host", &from_host, "values"_a, nb::kw_only(), "device"_a = nb::none(),
                  "stream"_a = nb::none(),
                  "Makes an array from a copy of any tensor. The values have been copied when it "
                  "returns, so the caller may change `values` at once.")
      .def_static("zeros", &zeros, "shape"_a, "dtype"_a, nb::kw_only(), "device"_a = nb::none(),
                  "stream"_a = nb::none(), "Makes an array of zeros.")
      .def_static("full", &full, "shape"_a, "value"_a, "dtype"_a, nb::kw_only(),
                  "device"_a = nb::none(), "stream"_a = nb::none(),
                  "Makes an array in which every element is `value`.")
      .def_static("defer", &defer, "shape"_a, "dtype"_a, "inputs"_a, "producer"_a, "stream"_a,
                  "Makes a lazy array whose value comes from a Python function. When the value is "
                  "needed, `producer(output, inputs)` is called with views in host memory, and "
                  "must write all of `output`.")
      .def_static("defer_launch", &defer_launch, "shape"_a, "dtype"_a, "inputs"_a, "producer"_a,
                  "stream"_a,
                  "Makes a lazy array whose value comes from the caller's kernel. When the value "
                  "is needed, `producer(output, inputs, native_stream)` is called as by "
                  "`Stream.launch`, and its work must write all of `output`.");
}

void bind_steps(nb::class_<BoundArray, Viewable>& type) {
  type.def(
          "astype",
          [](const BoundArray& self, const Like<DType>& dtype, const MaybeStream& stream) {
            return derive(self, stream, [&](const Array& array, const Stream& on) {
              return array.astype(dtype.get(), on);
            });
          },
          "dtype"_a, "stream"_a = nb::none(),
          "Returns the array cast to `dtype`, with the rounding of `copy`.")
      .def(
          "transpose",
          [](const BoundArray& self, const std::vector<std::int64_t>& axes,
             const MaybeStream& stream) {
            return derive(self, stream, [&](const Array& array, const Stream& on) {
              return array.transpose(axes, on);
            });
          },
          "axes"_a, "stream"_a = nb::none(),
          "Returns the array with its axes reordered: axis `i` of the result is axis `axes[i]` of "
          "this array.")
      .def(
          "slice",
          [](const BoundArray& self, std::int64_t axis, std::int64_t start, std::int64_t stop,
             const MaybeStream& stream) {
            return derive(self, stream, [&](const Array& array, const Stream& on) {
              return array.slice(axis, start, stop, on);
            });
          },
          "axis"_a, "start"_a, "stop"_a, "stream"_a = nb::none(),
          "Returns the part from `start` up to `stop` along one axis.")
      .def(
          "reshape",
          [](const BoundArray& self, const Like<Shape>& shape) {
            return BoundArray(self.value.reshape(shape.get()));
          },
          "shape"_a, "Returns the same elements in another shape, with no copy.")
      .def(
          "to",
          [](const BoundArray& self, const MaybeDevice& device, const MaybeStream& stream) {
            const Placement placement(stream, get(device));
            return finish(self.value.to(placement.stream), placement);
          },
          "device"_a = nb::none(), "stream"_a = nb::none(),
          "Returns a copy in new memory, on `device` or on the device of `stream`.");
}

Bound<Buffer> into_buffer(BoundArray& self) {
  evaluate(self.value);
  Array taken = std::move(self.value);
  return without_gil([&] { return std::move(taken).into_buffer(); });
}

}  // namespace

void bind_arrays(nb::module_& module) {
  auto type = bind_memory_class<Array>(
      module, "Array",
      "An immutable, row-major tensor on a device.\n\nA method that is given no stream has "
      "finished when it returns. With a stream it is lazy: nothing runs until the value is needed, "
      "and a chain of casts, transposes and slices then runs as one copy.");
  bind_creation(type);
  bind_steps(type);
  type.def_prop_ro("shape", &getter<Array, &Array::shape>, "The extent of each axis.")
      .def_prop_ro("dtype", &getter<Array, &Array::dtype>, "The type of the elements.")
      .def_prop_ro("device", &getter<Array, &Array::device>, "The device that holds the array.")
      .def_prop_ro("nbytes", &getter<Array, &Array::nbytes>, "The size of the elements in bytes.")
      .def(
          "eval", [](const BoundArray& self) { evaluate(self.value); },
          "Computes the array, and blocks until it is ready.")
      .def("into_buffer", &into_buffer,
           "Computes the array, and returns its value as a writable `Buffer`. The buffer takes "
           "over the array's memory if nothing else shares it, and is otherwise a copy. The array "
           "cannot be used afterwards.");

  module.def(
      "async_eval_with_event",
      [](const std::vector<BoundArray>& arrays) {
        return async_eval_with_event(values_of(arrays));
      },
      "arrays"_a, ReleasesGil(),
      "Starts to compute the arrays, and returns one event for all of them.");
  module.def(
      "async_eval_timed",
      [](const std::vector<BoundArray>& arrays, const Stream& stream) {
        return async_eval_timed(values_of(arrays), stream);
      },
      "arrays"_a, "stream"_a, ReleasesGil(),
      "Starts to compute the arrays, and returns an interval that times the work on `stream`.");
}

}  // namespace ferry::python
