#include <ferry/host_transfer.hpp>

#include "arguments.hpp"
#include "module.hpp"
#include "viewable.hpp"
#include "wait.hpp"

namespace ferry::python {
namespace {

using Mutable = Bound<HostTransferBuffer>;
using Frozen = Bound<ImmutableHostTransferBuffer>;

template <class T>
nb::class_<Bound<T>, Viewable> bind_host_tensor(nb::module_& module, const char* name,
                                                const char* doc) {
  auto type = bind_memory_class<T>(module, name, doc);
  type.def_prop_ro("shape", &getter<T, &T::shape>, "The extent of each axis.")
      .def_prop_ro("dtype", &getter<T, &T::dtype>, "The type of the elements.")
      .def_prop_ro("size", &getter<T, &T::size>, "The number of elements.")
      .def_prop_ro("empty", &getter<T, &T::empty>, "Whether the buffer has no elements.")
      .def_prop_ro("nbytes", &getter<T, &T::nbytes>, "The size of the elements in bytes.")
      .def_prop_ro("capacity", &getter<T, &T::capacity>,
                   "The bytes that the buffer takes from its pool: its size, rounded up.")
      .def_prop_ro("policy", &getter<T, &T::policy>, "The kind of memory that was asked for.")
      .def_prop_ro("storage_kind", &getter<T, &T::storage_kind>,
                   "The kind of memory that was given.");
  return type;
}

void allocate(Mutable* self, const Like<Shape>& shape, const Like<DType>& dtype,
              HostTransferPolicy policy, const std::optional<Like<Device>>& device) {
  new (self) Mutable(without_gil([&, extents = shape.get(), type = dtype.get(), on = get(device)] {
    return HostTransferBuffer(extents, type, policy, on ? *on : Device::best());
  }));
}

PendingDeviceTransfer send(Mutable& self, const Stream& stream) {
  // The buffer is moved out first, because other threads can reach `self` once the GIL is released.
  HostTransferBuffer taken = std::move(self.value);
  try {
    return without_gil([&] { return std::move(taken).copy_to_array(stream); });
  } catch (...) {
    self.value = std::move(taken);
    throw;
  }
}

/// Waits for a transfer in a way that Ctrl-C can interrupt, so that the transfer's own
/// `synchronize` does not block.
template <class Transfer>
Transfer&& completed(Transfer& transfer) {
  wait(transfer.completion());
  return std::move(transfer);
}

void bind_transfer_objects(nb::module_& module) {
  bind_class<PendingHostTransfer>(
      module, "PendingHostTransfer",
      "A copy of an array to the host that is in progress. Dropping it neither waits nor cancels.")
      .def_prop_ro("completion", &PendingHostTransfer::completion,
                   "The event that completes when the transfer has.")
      .def(
          "synchronize",
          [](PendingHostTransfer& self) { return Mutable(completed(self).synchronize()); },
          "Blocks until the transfer is complete, and returns the buffer. This object cannot be "
          "used afterwards.")
      .def(
          "into_parts",
          [](PendingHostTransfer& self) {
            return std::pair<Mutable, Event>(std::move(self).into_parts());
          },
          "Returns the buffer and the transfer's event, without blocking. Access to the buffer "
          "still waits for the transfer. This object cannot be used afterwards.");

  bind_class<PendingDeviceTransfer>(module, "PendingDeviceTransfer",
                                    "A copy of a transfer buffer to a device that is in progress. "
                                    "Dropping it neither waits nor cancels.")
      .def_prop_ro("completion", &PendingDeviceTransfer::completion,
                   "The event that completes when the transfer has.")
      .def(
          "synchronize",
          [](PendingDeviceTransfer& self) {
            return std::pair<Bound<Array>, Mutable>(completed(self).synchronize());
          },
          "Blocks until the transfer is complete, and returns the array and the source buffer, "
          "which can be reused. This object cannot be used afterwards.");

  using Submitted = SubmittedDeviceTransfer;
  bind_class<Submitted>(module, "SubmittedDeviceTransfer",
                        "A copy of a frozen buffer to a device that is in progress. Dropping it "
                        "neither waits nor cancels.")
      .def_prop_ro(
          "value", [](const Submitted& self) { return Bound(self.value()); },
          "The array on the device. It can be used at once, because work on it is ordered after "
          "the transfer.")
      .def_prop_ro("completion", &Submitted::completion,
                   "The event that completes when the transfer has.")
      .def(
          "synchronize", [](Submitted& self) { return Bound(completed(self).synchronize()); },
          "Blocks until the transfer is complete, and returns the array. This object cannot be "
          "used afterwards.")
      .def(
          "into_parts",
          [](Submitted& self) {
            return std::pair<Bound<Array>, Event>(std::move(self).into_parts());
          },
          "Returns the array and the transfer's event, without blocking. This object cannot be "
          "used afterwards.");
}

}  // namespace

void bind_host_transfers(nb::module_& module) {
  bind_host_tensor<HostTransferBuffer>(module, "HostTransferBuffer",
                                       "A writable tensor in the kind of host memory that a device "
                                       "transfers fastest, such as pinned memory for CUDA.")
      .def(
          "__init__", &allocate, "shape"_a, "dtype"_a, "policy"_a = HostTransferPolicy::Transfer,
          "device"_a = nb::none(),
          "Allocates an uninitialised buffer for transfers with `device`, by default the best one.")
      .def_static(
          "copy_from_array",
          [](const Bound<Array>& array, HostTransferPolicy policy, const Stream& stream) {
            return without_gil([&, value = array.value] {
              return HostTransferBuffer::copy_from_array(value, policy, stream);
            });
          },
          "array"_a, "policy"_a, "stream"_a,
          "Starts to copy `array` into a new buffer, and returns the pending transfer.")
      .def("copy_to_array", &send, "stream"_a,
           "Starts to copy the buffer to the stream's device. The returned transfer takes over the "
           "buffer, so this object cannot be used afterwards.")
      .def(
          "freeze", [](Mutable& self) { return Frozen(std::move(self.value).freeze()); },
          "Makes the memory read-only for good, and returns it as an "
          "`ImmutableHostTransferBuffer`. This object cannot be used afterwards, and tensors that "
          "other libraries made from it must not be written.");

  bind_host_tensor<ImmutableHostTransferBuffer>(
      module, "ImmutableHostTransferBuffer",
      "A read-only transfer buffer, made by `HostTransferBuffer.freeze`. Several threads may copy "
      "from it at once.")
      .def(
          "copy_to_array",
          [](const Frozen& self, const Stream& stream) { return self.value.copy_to_array(stream); },
          "stream"_a, ReleasesGil(), "Starts to copy the buffer to the stream's device.");

  bind_transfer_objects(module);
}

}  // namespace ferry::python
