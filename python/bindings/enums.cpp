#include <ferry/ferry.hpp>

#include "arguments.hpp"
#include "module.hpp"
#include "usage.hpp"

namespace ferry::python {
namespace {

/// `names` are those of the values from 0 up.
template <class Enum>
nb::enum_<Enum> bind_enum(nb::module_& module, const char* name, const char* doc,
                          std::initializer_list<const char*> names) {
  nb::enum_<Enum> type(module, name, doc);
  std::underlying_type_t<Enum> value = 0;
  for (const char* member : names) type.value(member, static_cast<Enum>(value++));
  return type;
}

void bind_usage(nb::module_& module) {
  nb::enum_<Usage> type(module, "BufferUsage", nb::is_flag(), "What a buffer may be used for.");
  type.value("None_", Usage{});
  std::uint32_t bit = 0;
  for (const char* name : {"Read", "Write", "Storage", "Uniform", "Vertex", "Index", "CopySrc",
                           "CopyDst", "MapRead", "MapWrite"}) {
    type.value(name, Usage{1U << bit++});
  }
  type.value("ReadWrite", to_enum(BufferUsage::ReadWrite));
  type.value("StorageReadWrite", to_enum(BufferUsage::StorageReadWrite));
}

}  // namespace

void bind_enums(nb::module_& module) {
  bind_enum<DType>(
      module, "DType", "The type of a tensor's elements.",
      {"Bool",       "U8",     "I8",     "U16",    "I16", "U32",   "I32",    "U64",    "I64",
       "F16",        "BF16",   "F32",    "F64",    "C64", "C128",  "F8E4M3", "F8E5M2", "F8E4M3FNUZ",
       "F8E5M2FNUZ", "F8E8M0", "F6E2M3", "F6E3M2", "F4",  "QInt8", "QUInt8", "QInt32"});
  bind_enum<DeviceType>(module, "DeviceType", "Every device but the host's processor is a `Gpu`.",
                        {"Cpu", "Gpu"});
  bind_enum<EventBackend>(module, "EventBackend", "The kind of back end that completes an event.",
                          {"None_", "Cpu", "Metal", "Cuda", "WebGpu", "Custom"});
  bind_enum<EventState>(module, "EventState", "How far an event's work has come.",
                        {"Pending", "Done", "Failed"});
  bind_enum<TimingClock>(module, "TimingClock", "What a timed interval measures.",
                         {"Host", "Device", "ActiveTime"});
  bind_enum<MemoryLocation>(module, "MemoryLocation", "Where a buffer should live: a hint.",
                            {"Device", "Host", "Unified", "HostCached", "DeviceHost"});
  bind_enum<BufferHandle::Kind>(module, "BufferHandleKind", "Whose memory a handle names.",
                                {"Cpu", "Cuda", "Metal", "WebGpu", "Generic"});
  bind_enum<HostTransferStorageKind>(module, "HostTransferStorageKind",
                                     "The memory behind a host transfer buffer.",
                                     {"Cpu", "MetalShared", "CudaPinned", "CudaManaged"});
  bind_enum<HostTransferPolicy>(module, "HostTransferPolicy",
                                "Which memory a host transfer buffer gets: met or refused.",
                                {"Transfer", "Managed"});
  bind_enum<ReadMode>(module, "ReadMode", "How a checkpoint's files are read.",
                      {"Auto", "Direct", "Mapped", "Buffered", "ZeroCopy"});
  bind_enum<LeaseMode>(module, "LeaseMode", "What a lease may do to a writable block.",
                       {"ReadWrite", "ReadOnly"});
  bind_enum<PagerPolicy>(module, "PagerPolicy", "How a pager chooses what to evict and prefetch.",
                         {"Auto", "Sequence", "Frequency", "Recency"});
  bind_usage(module);

  module.def(
      "parse_dtype", [](const Like<DType>& dtype) { return dtype.get(); }, "dtype"_a,
      "A dtype as this library, safetensors, NumPy, PyTorch, MLX or JAX spells it.");
  module.def("parse_size", &parse_size, "text"_a,
             "Bytes, from '4096', '512MiB', '2GB' or '1.5 g'.");
  module.def("parse_read_mode", &parse_read_mode, "text"_a,
             "From 'auto', 'direct', 'mapped', 'buffered' or 'zero-copy'.");
  module.def("parse_pager_policy", &parse_pager_policy, "text"_a,
             "From 'auto', 'sequence', 'frequency' or 'recency'.");
  module.def(
      "dtype_bits", [](const Like<DType>& dtype) { return dtype_bits(dtype.get()); }, "dtype"_a,
      "The width of one element.");
  module.def(
      "byte_size",
      [](const Like<Shape>& shape, const Like<DType>& dtype) {
        return byte_size(shape.get(), dtype.get());
      },
      "shape"_a, "dtype"_a, "The bytes that a dense tensor takes.");
}

}  // namespace ferry::python
