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
  for (std::size_t i = 0; i < views.size(); ++i)
    wait_ignoring_failures(conflicting_work(views[i], i < written));
  return run_blocking(device_for(views), submit);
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

/// Converts the value for a fill of untyped memory. A Python number has no width of its own, so it
/// must fit one byte.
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

/// Reads the indices at once if they are a list, a tuple or a range. Otherwise returns nothing.
std::optional<std::vector<std::int64_t>> listed_indices(const TensorLike& indices) {
  PyObject* object = indices.object.ptr();
  if (!PyList_Check(object) && !PyTuple_Check(object) && !PyRange_Check(object)) return {};
  std::vector<std::int64_t> values;
  if (!nb::try_cast(indices.object, values)) {
    throw nb::type_error("the indices must be 64-bit integers");
  }
  return values;
}

/// Reads a tensor of indices. Returns no values if it is not a typed vector, which the gather or
/// scatter then reports.
std::vector<std::int64_t> read_indices(const BufferView& indices) {
  const std::optional<Shape> shape = indices.shape();
  if (!indices.dtype() || !shape || shape->rank() != 1) return {};
  std::vector<std::int64_t> values(shape->elements());
  copy_views(BufferView::wrap(std::span(values)), indices, std::nullopt);
  return values;
}

/// Binds `gather` or `scatter`. `move` calls that function with a list or a view of indices.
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
        if (!listed) wait_ignoring_failures(pending_writes(views[2]));
        wait_ignoring_failures(conflicting_work(views[scatters ? 1 : 0], !scatters));
        if (!conflicting_work(table, scatters).empty()) {
          wait_for_rows(table, axis, listed ? *listed : read_indices(views[2]), scatters);
        }
        return run_blocking(device_for(views), submit);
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

void wait_for_rows(const BufferView& table, std::int64_t axis, List<std::int64_t> rows,
                   bool writes) {
  if (conflicting_work(table, writes).empty()) return;
  try {
    for (const std::int64_t row : rows) {
      wait_ignoring_failures(
          conflicting_work(table.sliced(axis, row, std::nullopt).sliced(axis, 0, 1), writes));
    }
  } catch (const Error&) {
    wait_ignoring_failures(
        conflicting_work(table, writes));  // The rows cannot be viewed one by one.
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
      "Copies `src` to `dst`, which has the same shape, and returns the copy's event. Layout and "
      "dtype change in the same pass.\n\nWith no stream it has finished when it returns. With one "
      "it returns at once, and keeps both tensors alive until the copy ends.");
  module.def(
      "fill", &fill_object, "dst"_a, "value"_a, "stream"_a = nb::none(),
      "Sets every element of `dst` to `value`, cast to its dtype. With no stream it blocks.");
  bind_rows(
      module, "gather", [](const auto&... all) { return gather(all...); }, false,
      "Sets `dst[i] = src[indices[i]]` along `axis`, casting as `copy` does. With no stream it "
      "blocks.");
  bind_rows(
      module, "scatter", [](const auto&... all) { return scatter(all...); }, true,
      "Sets `dst[indices[i]] = src[i]` along `axis`, casting as `copy` does. Of duplicate indices, "
      "the last one wins. With no stream it blocks.");
  module.def("copy_batch", &copy_pairs, "pairs"_a, "stream"_a = nb::none(),
             "Copies many `(dst, src)` pairs as one operation, so they succeed or fail together. "
             "With no stream it blocks.");

  bind_class<PinToken>(module, "PinToken",
                       "Keeps host memory pinned until it is dropped. It is made by `pin`.")
      .def_prop_ro("is_pinned", &PinToken::is_pinned,
                   "Whether the memory was pinned. It is false if the device had no need to pin "
                   "it, or could not.");
  module.def("pin", &pin_object, "tensor"_a, "device"_a,
             "Pins a tensor's host memory, so that `device` copies to and from it with no staging. "
             "The memory stays pinned until the returned token is dropped.");
}

}  // namespace ferry::python
