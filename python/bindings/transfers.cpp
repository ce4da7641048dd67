#include "transfers.hpp"

#include <ferry/copy.hpp>
#include <ferry/pending.hpp>
#include <ferry/pin.hpp>

#include "exported_memory.hpp"
#include "import.hpp"
#include "module.hpp"
#include "pytorch.hpp"
#include "small_copy.hpp"
#include "wait.hpp"

namespace ferry::python {
namespace {

/// Calls `submit` with the stream, or else with a private one and waits. The first `written` of the
/// views are written and the rest are read.
template <class Submit>
Event run(const std::optional<Stream>& stream, List<BufferView> views, std::size_t written,
          Submit submit) {
  if (stream) return without_gil([&] { return submit(*stream); });

  // So Ctrl-C finds the work either not submitted, or on the CPU, sure to end soon.
  for (std::size_t i = 0; i < views.size(); ++i) {
    wait_out(i < written ? pending_accesses(views[i]) : pending_writes(views[i]));
  }
  const Device device = device_for(views);
  const Event event = without_gil([&] {
    if (device != Device::cpu()) return submit(Stream(device));
    Event submitted = submit(Stream::synchronous());
    submitted.synchronize();
    return submitted;
  });
  wait(event);
  return event;
}

nb::object copy_objects(const TensorLike& dst, const TensorLike& src,
                        const std::optional<Stream>& stream) {
  if (!stream && try_small_copy(dst, src)) {
    pytorch::count_write(dst.object);
    static constinit nb::handle complete;  // The GIL guards it.
    if (!complete.is_valid()) complete = nb::cast(Stream(Device::cpu()).record()).release();
    return nb::borrow(complete);
  }
  const BufferView to = import_destination(dst, pointer_to(stream));
  return nb::cast(copy_views(to, import_view(src, pointer_to(stream)), stream));
}

/// Python's numbers have no width that plain bytes could take, so there the value is one byte.
Scalar as_byte(const Scalar& value) {
  const Scalar byte = value.astype(DType::U8);
  if (!std::ranges::equal(byte.astype(value.dtype()).bytes(), value.bytes())) {
    throw Error(ErrorCode::InvalidArgument, "fill: the destination has no dtype, and " +
                                                to_string(value) + " is not a byte; use typed()");
  }
  return byte;
}

Event fill_object(const TensorLike& dst, const Like<Scalar>& value,
                  const std::optional<Stream>& stream) {
  const BufferView to = import_destination(dst, pointer_to(stream));
  return fill_view(to, to.dtype() ? value.get() : as_byte(value.get()), stream);
}

using MoveRows = Event (*)(const BufferView&, const BufferView&, const BufferView&, const Stream&);

/// A list of integers is kept by the view, so the caller may change it at once.
BufferView import_indices(const TensorLike& indices, const Stream* stream) {
  PyObject* object = indices.object.ptr();
  if (!PyList_Check(object) && !PyTuple_Check(object) && !PyRange_Check(object)) {
    return import_view(indices, stream);
  }
  const auto values = std::make_shared<std::vector<std::int64_t>>();
  if (!nb::try_cast(indices.object, *values)) {
    throw nb::type_error("the indices must be 64-bit integers");
  }
  return BufferView::wrap(std::span(*values), values);
}

void bind_rows(nb::module_& module, const char* name, MoveRows move, const char* doc) {
  const std::string signature =
      std::string("def ") + name +
      "(dst: tensorferry._types.TensorLike, src: tensorferry._types.TensorLike, indices: "
      "tensorferry._types.TensorLike | collections.abc.Sequence[int], stream: Stream | None = "
      "None) -> Event";
  module.def(
      name,
      [move](const TensorLike& dst, const TensorLike& src, const TensorLike& indices,
             const std::optional<Stream>& stream) {
        const std::array views{import_destination(dst, pointer_to(stream)),
                               import_view(src, pointer_to(stream)),
                               import_indices(indices, pointer_to(stream))};
        return run(stream, views, 1,
                   [&](const Stream& on) { return move(views[0], views[1], views[2], on); });
      },
      "dst"_a, "src"_a, "indices"_a, "stream"_a = nb::none(), nb::sig(signature.c_str()), doc);
}

Event copy_pairs(const std::vector<std::pair<TensorLike, TensorLike>>& objects,
                 const std::optional<Stream>& stream) {
  std::vector<CopyPair> pairs;
  pairs.reserve(objects.size());
  for (const auto& [dst, src] : objects) {
    BufferView to = import_destination(dst, pointer_to(stream));
    pairs.emplace_back(std::move(to), import_view(src, pointer_to(stream)));
  }
  std::vector<BufferView> views;
  if (!stream) {
    views.reserve(2 * pairs.size());
    for (const CopyPair& pair : pairs) views.push_back(pair.first);
    for (const CopyPair& pair : pairs) views.push_back(pair.second);
  }
  return run(stream, views, pairs.size(), [&](const Stream& on) { return copy_batch(pairs, on); });
}

PinToken pin_object(const TensorLike& tensor, const Like<Device>& device) {
  const BufferView view = import_view(tensor, nullptr);
  const Device target = device.get();
  return without_gil([&] { return pin(view, target); });
}

}  // namespace

Event copy_views(const BufferView& dst, const BufferView& src,
                 const std::optional<Stream>& stream) {
  return run(stream, {dst, src}, 1, [&](const Stream& on) { return copy(dst, src, on); });
}

Event fill_view(const BufferView& dst, const Scalar& value, const std::optional<Stream>& stream) {
  return run(stream, {dst}, 1, [&](const Stream& on) { return fill(dst, value, on); });
}

BufferView duplicate_on(const Device& device, const BufferView& view) {
  BufferDescriptor descriptor(view.size(), full_usage);
  descriptor.dtype = view.dtype();
  if (view.dtype() && view.shape()) {
    descriptor.shape = view.shape();
    descriptor.size = byte_size(*view.shape(), *view.dtype());
  }
  const BufferView duplicate = without_gil([&] { return Buffer(device, descriptor); });
  copy_views(duplicate, view, std::nullopt);
  return duplicate;
}

Device device_for(List<BufferView> views) {
  for (const BufferView& view : views) {
    const Buffer& buffer = view.buffer();
    if (!is_host_memory(buffer)) return buffer.device();
  }
  return Device::cpu();
}

void bind_transfers(nb::module_& module) {
  module.def(
      "copy", &copy_objects, "dst"_a, "src"_a, "stream"_a = nb::none(),
      nb::sig("def copy(dst: tensorferry._types.TensorLike, src: "
              "tensorferry._types.TensorLike, stream: Stream | None = None) -> Event"),
      "Copies a tensor to one of equal shape, changing layout and dtype in the same pass.\n\n"
      "With no stream it has finished when it returns. With one it returns at once, and "
      "keeps both alive.");
  module.def("fill", &fill_object, "dst"_a, "value"_a, "stream"_a = nb::none(),
             "Sets every element to `value`, cast to the tensor's dtype.");
  bind_rows(module, "gather", &gather, "`dst[i] = src[indices[i]]`, casting as `copy` does.");
  bind_rows(module, "scatter", &scatter,
            "`dst[indices[i]] = src[i]`. Of duplicate indices, the last one wins.");
  module.def("copy_batch", &copy_pairs, "pairs"_a, "stream"_a = nb::none(),
             "Copies many (dst, src) pairs as one operation. They succeed or fail together.");

  bind_class<PinToken>(module, "PinToken", "Keeps host memory pinned until it is dropped.")
      .def_prop_ro("is_pinned", &PinToken::is_pinned,
                   "False if the device had no need to pin this memory.");
  module.def("pin", &pin_object, "tensor"_a, "device"_a,
             "Lets `device` copy to and from host memory in place, with no staging.");
}

}  // namespace ferry::python
