#include <ferry/device.hpp>
#include <ferry/stream.hpp>

#include "arguments.hpp"
#include "module.hpp"
#include "wait.hpp"

namespace ferry::python {

void bind_devices(nb::module_& module) {
  bind_class<DeviceInfo>(module, "DeviceInfo", "Describes a device's model and limits.")
      .def_ro("description", &DeviceInfo::description, "The make and model.")
      .def_ro("backend", &DeviceInfo::backend, "The kind of back end that drives the device.")
      .def_ro("hardware", &DeviceInfo::hardware,
              "Whether it is real hardware, and not a software renderer or a simulation.")
      .def_ro("total_memory", &DeviceInfo::total_memory,
              "The size of the device's memory in bytes.")
      .def_ro("max_allocation", &DeviceInfo::max_allocation,
              "The size in bytes of the largest buffer that it can hold.")
      .def_ro("alignment", &DeviceInfo::alignment, "The alignment of every buffer, in bytes.")
      .def_ro("clock", &DeviceInfo::clock, "The clock by which its timed intervals are measured.");

  with_equality(nb::class_<Device>(module, "Device",
                                   "Names a device, such as 'cpu' or 'cuda:0'. Naming an absent "
                                   "device does not raise, but using it raises `NoDeviceError`."))
      .def(nb::init<DeviceType, int>(), "type"_a, "index"_a = 0)
      .def(
          "__init__", [](Device* self, const Like<Device>& name) { new (self) Device(name.get()); },
          "name"_a)
      .def_static("cpu", &Device::cpu, "Returns the host's processor.")
      .def_static("best", &Device::best, ReleasesGil(),
                  "Returns the device that the environment variable FERRY_DEVICE names. Without "
                  "it, returns the first hardware accelerator that opens, or else the CPU.")
      .def_static("parse", &Device::parse, "text"_a, ReleasesGil(),
                  "Returns the device with a name such as 'cpu', 'gpu', 'cuda:1', 'webgpu:0' or "
                  "'metal'. Raises `InvalidArgumentError` for an unknown name.")
      .def_prop_ro("type", &Device::type, "Whether the device is the CPU or a GPU.")
      .def_prop_ro("index", &Device::index, "The device's number within its back end.")
      .def_prop_ro("name", &Device::name, "The name that `parse` reads, such as 'cuda:0'.")
      .def(
          "info", [](const Device& self) { return self.info(); }, ReleasesGil(),
          "Opens the device, and describes it.")
      .def("default_stream", &Device::default_stream, ReleasesGil(),
           "Returns the device's stream that the whole process shares. The library uses it only "
           "where it is passed in.")
      .def("__str__", &Device::name)
      .def("__repr__", [](const Device& self) { return "Device('" + self.name() + "')"; });

  bind_class<BackendStatus>(module, "BackendStatus",
                            "Says which devices one back end found, and why any are missing.")
      .def_ro("name", &BackendStatus::name, "The back end's name, such as 'cuda'.")
      .def_ro("devices", &BackendStatus::devices, "The back end's devices that work.")
      .def_ro("problem", &BackendStatus::problem,
              "Why a device is missing and what to do about it, or '' if none is.");

  module.def("devices", &devices, ReleasesGil(),
             "Opens every device, and returns those that work, the CPU first.");
  module.def("backends", &backends, ReleasesGil(),
             "Opens every device, and returns the status of each back end.");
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
      "device"_a, "Blocks until all work that any library has queued on a CUDA device has run.");
  module.def("simd_level", &simd_level,
             "Returns the instruction set of the CPU's kernels, such as 'AVX2' or 'portable'.");
  module.def("simd_warning", &simd_warning,
             "Returns why this build lacks its SIMD kernels and how to get them, or '' if there is "
             "nothing to warn of.");
  module.def("worker_threads", &worker_threads,
             "Returns how many threads share a large copy on the CPU.");
}

}  // namespace ferry::python
