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

/// Takes a step from `self`, by default on its own device.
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
                  "stream"_a = nb::none(), "Has taken a copy of any tensor by the time it returns.")
      .def_static("zeros", &zeros, "shape"_a, "dtype"_a, nb::kw_only(), "device"_a = nb::none(),
                  "stream"_a = nb::none(), "An array of zeros.")
      .def_static("full", &full, "shape"_a, "value"_a, "dtype"_a, nb::kw_only(),
                  "device"_a = nb::none(), "stream"_a = nb::none(), "An array of one value.")
      .def_static("defer", &defer, "shape"_a, "dtype"_a, "inputs"_a, "producer"_a, "stream"_a,
                  "An array that `producer(output, inputs)` writes in full, in host memory.")
      .def_static("defer_launch", &defer_launch, "shape"_a, "dtype"_a, "inputs"_a, "producer"_a,
                  "stream"_a,
                  "An array that `producer(output, inputs, native_stream)` writes in full, as "
                  "`Stream.launch` runs a kernel.");
}

void bind_steps(nb::class_<BoundArray, Viewable>& type) {
  type.def(
          "astype",
          [](const BoundArray& self, const Like<DType>& dtype, const MaybeStream& stream) {
            return derive(self, stream, [&](const Array& array, const Stream& on) {
              return array.astype(dtype.get(), on);
            });
          },
          "dtype"_a, "stream"_a = nb::none(), "The values cast as `copy` casts them.")
      .def(
          "transpose",
          [](const BoundArray& self, const std::vector<std::int64_t>& axes,
             const MaybeStream& stream) {
            return derive(self, stream, [&](const Array& array, const Stream& on) {
              return array.transpose(axes, on);
            });
          },
          "axes"_a, "stream"_a = nb::none(), "As `BufferView.permuted`.")
      .def(
          "slice",
          [](const BoundArray& self, std::int64_t axis, std::int64_t start, std::int64_t stop,
             const MaybeStream& stream) {
            return derive(self, stream, [&](const Array& array, const Stream& on) {
              return array.slice(axis, start, stop, on);
            });
          },
          "axis"_a, "start"_a, "stop"_a, "stream"_a = nb::none(), "As `BufferView.sliced`.")
      .def(
          "reshape",
          [](const BoundArray& self, const Like<Shape>& shape) {
            return BoundArray(self.value.reshape(shape.get()));
          },
          "shape"_a, "The same value in another shape, with no copy.")
      .def(
          "to",
          [](const BoundArray& self, const MaybeDevice& device, const MaybeStream& stream) {
            const Placement placement(stream, get(device));
            return finish(self.value.to(placement.stream), placement);
          },
          "device"_a = nb::none(), "stream"_a = nb::none(),
          "A copy in memory of its own, on that device or the stream's.");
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
      "An immutable, row-major tensor on a device. Given a stream, each step is lazy, and a chain "
      "of them runs as one copy.");
  bind_creation(type);
  bind_steps(type);
  type.def_prop_ro("shape", &ask<Array, &Array::shape>)
      .def_prop_ro("dtype", &ask<Array, &Array::dtype>)
      .def_prop_ro("device", &ask<Array, &Array::device>)
      .def_prop_ro("nbytes", &ask<Array, &Array::nbytes>)
      .def(
          "eval", [](const BoundArray& self) { evaluate(self.value); },
          "Computes the value and blocks until it is there.")
      .def("into_buffer", &into_buffer,
           "Uses the array up, and gives its value as writable memory: its own if nothing else "
           "shares it, else a copy.");

  module.def(
      "async_eval_with_event",
      [](const std::vector<BoundArray>& arrays) {
        return async_eval_with_event(values_of(arrays));
      },
      "arrays"_a, ReleasesGil(), "Submits the work for the arrays, and gives an event for it.");
  module.def(
      "async_eval_timed",
      [](const std::vector<BoundArray>& arrays, const Stream& stream) {
        return async_eval_timed(values_of(arrays), stream);
      },
      "arrays"_a, "stream"_a, ReleasesGil(), "The same, timed on `stream`.");
}

}  // namespace ferry::python
