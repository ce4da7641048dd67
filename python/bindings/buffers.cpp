#include <bit>

#include <ferry/buffer.hpp>

#include "import.hpp"
#include "module.hpp"
#include "transfers.hpp"
#include "usage.hpp"
#include "viewable.hpp"
#include "wait.hpp"

namespace ferry::python {
namespace {

/// Returns a copy of the tensor's elements in row-major order.
std::vector<std::byte> bytes_of(const TensorLike& tensor) {
  const BufferView dense = duplicate_on(Device::cpu(), import_view(tensor, nullptr));
  const std::span<const std::byte> bytes = wait_for_bytes(dense, false);
  return {bytes.begin(), bytes.end()};
}

void describe(BufferDescriptor* self, const Like<ByteCount>& size, std::optional<Usage> usage,
              MemoryLocation location, bool zero_init, const std::optional<Like<DType>>& dtype,
              const std::optional<Like<Shape>>& shape,
              const std::optional<TensorLike>& initial_data, std::optional<std::size_t> alignment) {
  BufferDescriptor descriptor(size.get().bytes, usage ? from_enum(*usage) : full_usage);
  descriptor.location = location;
  descriptor.zero_init = zero_init;
  descriptor.dtype = get(dtype);
  descriptor.shape = get(shape);
  if (initial_data) descriptor.initial_data = bytes_of(*initial_data);
  descriptor.alignment = alignment;
  new (self) BufferDescriptor(std::move(descriptor));
}

void bind_descriptor(nb::module_& module) {
  using Self = BufferDescriptor;
  with_equality(bind_class<Self>(module, "BufferDescriptor",
                                 "Describes the `Buffer` to allocate or adopt. A descriptor is "
                                 "honoured in full or refused."))
      .def("__init__", &describe, "size"_a, "usage"_a = nb::none(), nb::kw_only(),
           "location"_a = MemoryLocation::Device, "zero_init"_a = false, "dtype"_a = nb::none(),
           "shape"_a = nb::none(), "initial_data"_a = nb::none(), "alignment"_a = nb::none(),
           "Describes a buffer of `size` bytes. By default, the usage allows copies, kernels and "
           "host access.")
      .def_ro("size", &Self::size, "The size of the buffer in bytes.")
      .def_prop_ro(
          "usage", [](const Self& self) { return to_enum(self.usage); },
          "What the buffer may be used for.")
      .def_ro(
          "location", &Self::location,
          "Where the buffer should live. This is a hint: `Buffer.location` says what was given.")
      .def_ro("zero_init", &Self::zero_init,
              "Whether the bytes after the initial data are set to zero.")
      .def_ro("dtype", &Self::dtype, "The dtype of the buffer's views, or `None` for plain bytes.")
      .def_ro("shape", &Self::shape,
              "The shape of the buffer's views, or `None`. With the dtype, it must come to `size`.")
      .def_prop_ro(
          "initial_data",
          [](const Self& self) -> std::optional<nb::bytes> {
            if (!self.initial_data) return std::nullopt;
            return nb::bytes(self.initial_data->data(), self.initial_data->size());
          },
          "The first bytes of the buffer, or `None`.")
      .def_ro("alignment", &Self::alignment,
              "The alignment in bytes, which is a power of two, or `None` for the device's.");
}

void bind_handle(nb::module_& module) {
  auto type =
      with_equality(bind_class<BufferHandle>(module, "BufferHandle",
                                             "A native reference to memory, such as a CUDA pointer "
                                             "or an `MTLBuffer`. It does not own the memory."));
  const auto define = [&](const char* name, BufferHandle (*make)(void*, std::size_t) noexcept,
                          const char* doc) {
    type.def_static(
        name,
        [make](std::uintptr_t address, std::size_t size) {
          return make(std::bit_cast<void*>(address), size);
        },
        "address"_a, "size"_a, doc);
  };
  define("cpu", &BufferHandle::cpu, "Makes a handle from an address in host memory.");
  define("cuda", &BufferHandle::cuda<void*>, "Makes a handle from a `CUdeviceptr`.");
  define("metal", &BufferHandle::metal, "Makes a handle from the address of an `MTLBuffer`.");
  define("webgpu", &BufferHandle::webgpu, "Makes a handle from the address of a `WGPUBuffer`.");
  type.def_prop_ro("kind", &BufferHandle::kind, "The back end whose memory this is.")
      .def_prop_ro("id", &BufferHandle::id,
                   "The address of the memory, or of the `MTLBuffer` or `WGPUBuffer`.")
      .def_prop_ro("offset", &BufferHandle::offset,
                   "Where the bytes start in the `MTLBuffer` or `WGPUBuffer`. It is always 0 for "
                   "the CPU and CUDA.")
      .def_prop_ro("size", &BufferHandle::size, "The size in bytes.")
      .def_prop_ro("is_valid", &BufferHandle::is_valid,
                   "Whether the handle is neither null nor empty.")
      .def("subrange", &BufferHandle::subrange, "offset"_a, "size"_a,
           "Returns a handle to `size` of the bytes, from `offset`.");
}

Bound<Buffer> adopt(const Like<Device>& device, const BufferDescriptor& descriptor,
                    const BufferHandle& handle, nb::handle owner, std::optional<std::uint64_t> id) {
  return without_gil([&, named = device.get(), held = share<nb::object>(nb::borrow(owner))] {
    return Buffer::adopt(named, descriptor, handle, held, id);
  });
}

}  // namespace

void bind_buffers(nb::module_& module) {
  bind_descriptor(module);
  bind_handle(module);

  using Self = Bound<Buffer>;
  bind_memory_class<Buffer>(module, "Buffer", "A block of memory on a device.")
      .def(
          "__init__",
          [](Self* self, const Like<Device>& device, const BufferDescriptor& descriptor) {
            new (self)
                Self(without_gil([&, named = device.get()] { return Buffer(named, descriptor); }));
          },
          "device"_a, "descriptor"_a, "Allocates a buffer from the device's pool.")
      .def_static("adopt", &adopt, "device"_a, "descriptor"_a, "handle"_a, "owner"_a = nb::none(),
                  "id"_a = nb::none(),
                  "Makes a buffer of memory that was allocated elsewhere, with no copy. `owner` is "
                  "kept alive while anything uses the memory.")
      .def_prop_ro("id", &getter<Buffer, &Buffer::id>, "A number that identifies the buffer.")
      .def_prop_ro("device", &getter<Buffer, &Buffer::device>,
                   "The device that the buffer belongs to.")
      .def_prop_ro("size", &getter<Buffer, &Buffer::size>, "The size in bytes.")
      .def_prop_ro(
          "usage", [](const Self& self) { return to_enum(self.value.usage()); },
          "What the buffer may be used for.")
      .def_prop_ro("descriptor", &getter<Buffer, &Buffer::descriptor>,
                   "The buffer's size, usage, dtype and shape, as a descriptor.")
      .def_prop_ro("location", &getter<Buffer, &Buffer::location>,
                   "Where the memory really is, which may differ from the descriptor's hint.")
      .def_prop_ro("handle", &getter<Buffer, &Buffer::handle>,
                   "The native handle of the memory, for use inside `Stream.launch`.")
      .def(
          "supports_usage",
          [](const Self& self, Usage usage) { return self.value.supports_usage(from_enum(usage)); },
          "usage"_a, "Returns whether the buffer has every flag in `usage`.");

  module.def("generate_buffer_id", &generate_buffer_id,
             "Returns an id for `Buffer.adopt`. It is never 0, and is never returned twice.");
}

}  // namespace ferry::python
