#include <ferry/device.hpp>
#include <ferry/stream.hpp>

#include "arguments.hpp"
#include "module.hpp"
#include "wait.hpp"

namespace ferry::python {

void bind_devices(nb::module_& module) {
  bind_class<DeviceInfo>(module, "DeviceInfo", "A device's make and limits. Sizes are in bytes.")
      .def_ro("description", &DeviceInfo::description)
      .def_ro("backend", &DeviceInfo::backend)
      .def_ro("hardware", &DeviceInfo::hardware, "False for a software renderer or a simulation.")
      .def_ro("total_memory", &DeviceInfo::total_memory)
      .def_ro("max_allocation", &DeviceInfo::max_allocation)
      .def_ro("alignment", &DeviceInfo::alignment)
      .def_ro("clock", &DeviceInfo::clock);

  with_equality(nb::class_<Device>(module, "Device",
                                   "The name of a device. Naming an absent one does not raise; "
                                   "using it does."))
      .def(nb::init<DeviceType, int>(), "type"_a, "index"_a = 0)
      .def(
          "__init__", [](Device* self, const Like<Device>& name) { new (self) Device(name.get()); },
          "name"_a)
      .def_static("cpu", &Device::cpu, "The host's processor.")
      .def_static("best", &Device::best, ReleasesGil(),
                  "What FERRY_DEVICE names, else the first accelerator that opens, else the CPU.")
      .def_static("parse", &Device::parse, "text"_a, ReleasesGil(),
                  "Reads 'cpu', 'gpu', 'cuda:1', 'webgpu:0' or 'metal'.")
      .def_prop_ro("type", &Device::type)
      .def_prop_ro("index", &Device::index)
      .def_prop_ro("name", &Device::name)
      .def(
          "info", [](const Device& self) { return self.info(); }, ReleasesGil(),
          "Opens the device, and describes it.")
      .def("default_stream", &Device::default_stream, ReleasesGil(),
           "A stream that the whole process shares. The library never uses it unasked.")
      .def("__str__", &Device::name)
      .def("__repr__", [](const Device& self) { return "Device('" + self.name() + "')"; });

  bind_class<BackendStatus>(module, "BackendStatus", "What one back end found.")
      .def_ro("name", &BackendStatus::name)
      .def_ro("devices", &BackendStatus::devices, "Those that work.")
      .def_ro("problem", &BackendStatus::problem, "Why a device is missing and what to do.");

  module.def("devices", &devices, ReleasesGil(),
             "Opens every device and lists those that work, the CPU first.");
  module.def("backends", &backends, ReleasesGil(),
             "Opens every device and reports on each back end.");
  module.def(
      "prepare",
      [](const Like<Device>& device) { without_gil([named = device.get()] { prepare(named); }); },
      "device"_a,
      "Makes a CUDA device's context and compiles its kernels now, instead of at their first use.");
  module.def(
      "synchronize_context",
      [](const Like<Device>& device) {
        call_interruptibly([named = device.get()] { synchronize_context(named); });
      },
      "device"_a, "Blocks until all that any library has queued on a CUDA device has run.");
  module.def("simd_level", &simd_level,
             "The instruction set of the CPU's kernels, such as 'AVX2' or 'portable'.");
  module.def("simd_warning", &simd_warning,
             "Why this build lacks its SIMD kernels, and the remedy, or ''.");
  module.def("worker_threads", &worker_threads, "How many threads share a large copy on the CPU.");
}

}  // namespace ferry::python
