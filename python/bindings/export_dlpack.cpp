#include <bit>
#include <string>

#include <dlpack/dlpack.h>

#include "element_types.hpp"
#include "export.hpp"
#include "exported_memory.hpp"
#include "transfers.hpp"

namespace ferry::python {
namespace {

constexpr IntPair host{kDLCPU, 0};

[[noreturn]] void refuse(const std::string& reason) {
  throw nb::buffer_error(("__dlpack__: " + reason).c_str());
}

bool asks_for_no_order(const std::optional<nb::int_>& stream) {
  return stream && stream->equal(nb::int_(-1));
}

/// Returns the consumer's CUDA stream, or nothing if it passed -1 to ask for no ordering.
std::optional<void*> native_stream(const std::optional<nb::int_>& stream) {
  constexpr std::uintptr_t per_thread = 2;
  if (asks_for_no_order(stream)) return std::nullopt;
  std::uintptr_t handle = legacy_stream;
  if (stream && (!nb::try_cast(*stream, handle) || handle == 0)) {
    refuse(std::string("the stream ") + nb::repr(*stream).c_str() +
           " is invalid; the default is 1");
  }
  // Work on a per-thread stream waits for earlier work on the legacy stream, and the reverse.
  return std::bit_cast<void*>(handle == per_thread ? legacy_stream : handle);
}

/// PyTorch takes `F4` only as pairs of elements, so a tensor with rows of even length is described
/// with two lanes.
void pair_lanes(ExportedMemory& memory, DLDataType& type) {
  if (memory.dtype != DType::F4 || memory.shape.empty() || memory.shape.back() % 2 != 0) return;
  type.lanes = 2;
  memory.shape.back() /= 2;
  for (std::int64_t& stride : memory.strides) stride /= 2;
  memory.strides.back() = 1;
}

template <class Managed>
constexpr const char* capsule_name =
    std::same_as<Managed, DLManagedTensor> ? "dltensor" : "dltensor_versioned";

/// Wraps the tensor in a capsule. A consumer takes ownership by renaming the capsule; if none has,
/// dropping the capsule releases the memory.
template <class Managed>
nb::object encapsulate(std::unique_ptr<ExportedMemory> memory, Managed description) {
  auto managed = std::make_unique<Managed>(description);
  managed->manager_ctx = memory.get();
  managed->deleter = [](Managed* self) {
    delete static_cast<ExportedMemory*>(self->manager_ctx);
    delete self;
  };
  const auto drop_if_unused = [](PyObject* capsule) {
    if (!PyCapsule_IsValid(capsule, capsule_name<Managed>)) return;
    auto* unused = static_cast<Managed*>(PyCapsule_GetPointer(capsule, capsule_name<Managed>));
    unused->deleter(unused);
  };
  PyObject* capsule = PyCapsule_New(managed.get(), capsule_name<Managed>, drop_if_unused);
  if (capsule == nullptr) throw nb::python_error();
  std::ignore = memory.release();
  std::ignore = managed.release();
  return nb::steal(capsule);
}

}  // namespace

IntPair dlpack_device(const BufferView& view) {
  if (is_host_memory(view.buffer())) return host;
  const Device device = view.buffer().device();
  switch (device.info().backend) {
    case EventBackend::Cuda:
      return {kDLCUDA, device.index()};
    case EventBackend::Metal:
      return {kDLMetal, device.index()};
    case EventBackend::WebGpu:
      return {kDLWebGPU, device.index()};
    default:
      return {kDLExtDev, device.index()};
  }
}

nb::object export_dlpack(const Viewable& self, const std::optional<nb::int_>& stream,
                         std::optional<IntPair> max_version, std::optional<IntPair> dl_device,
                         std::optional<bool> copy) {
  auto memory = std::make_unique<ExportedMemory>(self);
  const Device device = memory->view().buffer().device();
  std::optional<DLDataType> type = to_dlpack(memory->dtype);
  if (!type) refuse("DLPack has no " + to_string(memory->dtype) + "; export view().typed('u8')");

  const IntPair source = dlpack_device(memory->view());
  const IntPair target = dl_device.value_or(source);
  if (target != host && (target != source || target.first != kDLCUDA)) {
    refuse("memory on " + device.name() + " cannot be lent as DLPack's device type " +
           std::to_string(target.first) + "; ask for the CPU, which gets a copy");
  }
  if (target == host && stream && !asks_for_no_order(stream)) {
    refuse("the stream must be None on the CPU");
  }

  // A legacy capsule cannot be marked read-only, so read-only memory is copied. Arrays are the
  // exception: JAX takes only legacy capsules, and exports its own immutable values in them too.
  const bool versioned = max_version && max_version->first >= 1;
  const bool exposes = !versioned && !memory->may_write() && !self.is_value();
  const bool copies = copy == true || target != source || exposes;
  if (copies && copy == false) {
    refuse(exposes ? "read-only memory needs a copy, or max_version=(1, 0)"
                   : "memory on " + device.name() + " needs a copy to reach the CPU");
  }
  if (copies) {
    const View duplicate = duplicate_on(target == host ? Device::cpu() : device, memory->view());
    memory = std::make_unique<ExportedMemory>(duplicate);
  }

  pair_lanes(*memory, *type);
  const bool writes = memory->may_write();
  const DLTensor tensor{.data = target == host
                                    ? memory->lend_to_host(writes)
                                    : memory->lend_to_device(native_stream(stream), writes),
                        .device = {static_cast<DLDeviceType>(target.first), target.second},
                        .ndim = static_cast<std::int32_t>(memory->shape.size()),
                        .dtype = *type,
                        .shape = memory->shape.data(),
                        .strides = memory->strides.data()};
  if (!versioned) return encapsulate(std::move(memory), DLManagedTensor{.dl_tensor = tensor});
  const std::uint64_t flags =
      (writes ? 0 : DLPACK_FLAG_BITMASK_READ_ONLY) | (copies ? DLPACK_FLAG_BITMASK_IS_COPIED : 0);
  return encapsulate(std::move(memory), DLManagedTensorVersioned{
                                            .version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION},
                                            .flags = flags,
                                            .dl_tensor = tensor});
}

}  // namespace ferry::python
