#include <ferry/ferry.hpp>

#include "arguments.hpp"
#include "module.hpp"
#include "usage.hpp"

namespace ferry::python {
namespace {

/// Binds an enumeration whose values count up from 0, in the order of `names`.
template <class Enum>
nb::enum_<Enum> bind_enum(nb::module_& module, const char* name, const char* doc,
                          std::initializer_list<const char*> names) {
  nb::enum_<Enum> type(module, name, doc);
  std::underlying_type_t<Enum> value = 0;
  for (const char* member : names) type.value(member, static_cast<Enum>(value++));
  return type;
}

void bind_usage(nb::module_& module) {
  nb::enum_<Usage> type(module, "BufferUsage", nb::is_flag(),
                        "Flags that say what a buffer may be used for. The source of a copy needs "
                        "`Read` or `CopySrc`, and its destination `Write` or `CopyDst`. The host "
                        "needs `MapRead` to read the bytes, and `MapWrite` to write them.");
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
  bind_enum<DeviceType>(
      module, "DeviceType",
      "The kind of a device. Every device other than the host's processor is a `Gpu`.",
      {"Cpu", "Gpu"});
  bind_enum<EventBackend>(module, "EventBackend", "The kind of back end that completes an event.",
                          {"None_", "Cpu", "Metal", "Cuda", "WebGpu", "Custom"});
  bind_enum<EventState>(module, "EventState",
                        "Whether an event's work is still pending, is done, or has failed.",
                        {"Pending", "Done", "Failed"});
  bind_enum<TimingClock>(
      module, "TimingClock",
      "The clock that measures a timed interval. `Host` and `Device` include waits and idle gaps. "
      "`ActiveTime` counts only the time for which the device was working.",
      {"Host", "Device", "ActiveTime"});
  bind_enum<MemoryLocation>(
      module, "MemoryLocation",
      "Where a buffer should live. It is a hint, and `Buffer.location` says what was given.",
      {"Device", "Host", "Unified", "HostCached", "DeviceHost"});
  bind_enum<BufferHandle::Kind>(module, "BufferHandleKind",
                                "The back end whose memory a `BufferHandle` refers to.",
                                {"Cpu", "Cuda", "Metal", "WebGpu", "Generic"});
  bind_enum<HostTransferStorageKind>(module, "HostTransferStorageKind",
                                     "The kind of memory that a `HostTransferBuffer` was given.",
                                     {"Cpu", "MetalShared", "CudaPinned", "CudaManaged"});
  bind_enum<HostTransferPolicy>(module, "HostTransferPolicy",
                                "The kind of memory to ask for in a `HostTransferBuffer`. A device "
                                "that cannot give it raises `UnsupportedError`.",
                                {"Transfer", "Managed"});
  bind_enum<ReadMode>(
      module, "ReadMode",
      "How a checkpoint's files are read.\n\n`Buffered` reads through the page cache, and `Direct` "
      "reads past it. `Auto` uses `Direct` for large tensors on a local disk that are not cached, "
      "and otherwise `Buffered`. `Mapped` copies from a mapping of the file. `ZeroCopy` returns a "
      "private mapping itself, for tensors on the CPU that need no change. With the last two, a "
      "file that shrinks while it is mapped ends the process.",
      {"Auto", "Direct", "Mapped", "Buffered", "ZeroCopy"});
  bind_enum<LeaseMode>(module, "LeaseMode",
                       "Whether a lease may write a writable block. A block that was only read "
                       "need not be written back.",
                       {"ReadWrite", "ReadOnly"});
  bind_enum<PagerPolicy>(
      module, "PagerPolicy",
      "How a pager chooses what to evict and what to fetch ahead.\n\n`Sequence` suits layers: it "
      "learns their order, fetches ahead, and evicts what is needed last. `Frequency` suits "
      "experts: it evicts what has lately been used least often. `Recency` evicts the least "
      "recently used. `Auto` uses `Sequence` for the groups that come in order, and `Frequency` "
      "for the others.",
      {"Auto", "Sequence", "Frequency", "Recency"});
  bind_usage(module);

  module.def(
      "parse_dtype", [](const Like<DType>& dtype) { return dtype.get(); }, "dtype"_a,
      "Returns the `DType` for a dtype or its name, as this library, safetensors, NumPy, PyTorch, "
      "MLX or JAX spells it.");
  module.def("parse_size", &parse_size, "text"_a,
             "Returns the number of bytes for text such as '4096', '512MiB', '2GB' or '1.5 g'.");
  module.def("parse_read_mode", &parse_read_mode, "text"_a,
             "Returns the `ReadMode` named 'auto', 'direct', 'mapped', 'buffered' or 'zero-copy'.");
  module.def("parse_pager_policy", &parse_pager_policy, "text"_a,
             "Returns the `PagerPolicy` named 'auto', 'sequence', 'frequency' or 'recency'.");
  module.def(
      "dtype_bits", [](const Like<DType>& dtype) { return dtype_bits(dtype.get()); }, "dtype"_a,
      "Returns the size of one element in bits.");
  module.def(
      "byte_size",
      [](const Like<Shape>& shape, const Like<DType>& dtype) {
        return byte_size(shape.get(), dtype.get());
      },
      "shape"_a, "dtype"_a, "Returns the size in bytes of a dense tensor of that shape and dtype.");
}

}  // namespace ferry::python
