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

std::vector<Event> in_the_way_of(const BufferView& view, bool writes) {
  return writes ? pending_accesses(view) : pending_writes(view);
}

/// Calls `submit` with the stream, or else with a private one and waits. The first `written` of the
/// views are written and the rest are read.
template <class Submit>
Event run(const std::optional<Stream>& stream, List<BufferView> views, std::size_t written,
          Submit submit) {
  if (stream) return without_gil([&] { return submit(*stream); });
  for (std::size_t i = 0; i < views.size(); ++i) wait_out(in_the_way_of(views[i], i < written));
  return run_to_end(device_for(views), submit);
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

/// Empty unless they are a list, a tuple or a range, which are read before the call returns.
std::optional<std::vector<std::int64_t>> listed_indices(const TensorLike& indices) {
  PyObject* object = indices.object.ptr();
  if (!PyList_Check(object) && !PyTuple_Check(object) && !PyRange_Check(object)) return {};
  std::vector<std::int64_t> values;
  if (!nb::try_cast(indices.object, values)) {
    throw nb::type_error("the indices must be 64-bit integers");
  }
  return values;
}

/// The values of a tensor of indices. None if it is not one, which the call itself will say.
std::vector<std::int64_t> read_indices(const BufferView& indices) {
  const std::optional<Shape> shape = indices.shape();
  if (!indices.dtype() || !shape || shape->rank() != 1) return {};
  std::vector<std::int64_t> values(shape->elements());
  copy_views(BufferView::wrap(std::span(values)), indices, std::nullopt);
  return values;
}

/// `move` is `gather` or `scatter`, with either kind of indices.
template <class MoveRows>
void bind_rows(nb::module_& module, const char* name, MoveRows move, bool scatters,
               const char* doc) {
  const std::string signature =
      std::string("def ") + name +
      "(dst: tensorferry._types.TensorLike, src: tensorferry._types.TensorLike, indices: "
      "tensorferry._types.TensorLike | collections.abc.Sequence[int], stream: Stream | None = "
      "None, *, axis: int = 0) -> Event";
  module.def(
      name,
      [move, scatters](const TensorLike& dst, const TensorLike& src, const TensorLike& indices,
                       const std::optional<Stream>& stream, std::int64_t axis) {
        std::vector views{import_destination(dst, pointer_to(stream)),
                          import_view(src, pointer_to(stream))};
        const auto listed = listed_indices(indices);
        if (!listed) views.push_back(import_view(indices, pointer_to(stream)));
        const auto submit = [&](const Stream& on) {
          return listed ? move(views[0], views[1], *listed, on, axis)
                        : move(views[0], views[1], views[2], on, axis);
        };
        if (stream) return without_gil([&] { return submit(*stream); });

        const BufferView& table = views[scatters ? 0 : 1];
        if (!listed) wait_out(pending_writes(views[2]));
        wait_out(in_the_way_of(views[scatters ? 1 : 0], !scatters));
        if (!in_the_way_of(table, scatters).empty()) {
          wait_out_rows(table, axis, listed ? *listed : read_indices(views[2]), scatters);
        }
        return run_to_end(device_for(views), submit);
      },
      "dst"_a, "src"_a, "indices"_a, "stream"_a = nb::none(), nb::kw_only(), "axis"_a = 0,
      nb::sig(signature.c_str()), doc);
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

void wait_out_rows(const BufferView& table, std::int64_t axis, List<std::int64_t> rows,
                   bool writes) {
  if (in_the_way_of(table, writes).empty()) return;
  try {
    for (const std::int64_t row : rows) {
      wait_out(in_the_way_of(table.sliced(axis, row, std::nullopt).sliced(axis, 0, 1), writes));
    }
  } catch (const Error&) {
    wait_out(in_the_way_of(table, writes));  // Its rows cannot be viewed one by one.
  }
}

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
  bind_rows(
      module, "gather", [](const auto&... all) { return gather(all...); }, false,
      "`dst[i] = src[indices[i]]` along `axis`, casting as `copy` does.");
  bind_rows(
      module, "scatter", [](const auto&... all) { return scatter(all...); }, true,
      "`dst[indices[i]] = src[i]` along `axis`. Of duplicate indices, the last one wins.");
  module.def("copy_batch", &copy_pairs, "pairs"_a, "stream"_a = nb::none(),
             "Copies many (dst, src) pairs as one operation. They succeed or fail together.");

  bind_class<PinToken>(module, "PinToken", "Keeps host memory pinned until it is dropped.")
      .def_prop_ro("is_pinned", &PinToken::is_pinned,
                   "False if the device had no need to pin this memory.");
  module.def("pin", &pin_object, "tensor"_a, "device"_a,
             "Lets `device` copy to and from host memory in place, with no staging.");
}

}  // namespace ferry::python
