#include <ferry/memory.hpp>

#include "allocator.hpp"
#include "arguments.hpp"
#include "module.hpp"

namespace ferry::python {
namespace {

void bind_pools(nb::module_& module) {
  with_equality(
      bind_class<MemoryStats>(module, "MemoryStats", "Describes one of a device's memory pools."))
      .def_ro("active_bytes", &MemoryStats::active_bytes,
              "The bytes that users or work in flight hold.")
      .def_ro("peak_bytes", &MemoryStats::peak_bytes,
              "The highest value that `active_bytes` has had.")
      .def_ro("cached_bytes", &MemoryStats::cached_bytes,
              "The bytes that the pool has taken from the device and keeps for reuse.")
      .def_ro("limit_bytes", &MemoryStats::limit_bytes,
              "The limit on active and cached bytes together.")
      .def_ro("active_allocations", &MemoryStats::active_allocations,
              "The number of allocations that are in use.")
      .def_ro("device_allocations", &MemoryStats::device_allocations,
              "How often the pool has asked the device for more memory.")
      .def_ro("staging_bytes", &MemoryStats::staging_bytes,
              "The bytes of host memory that stage this device's transfers. The other figures do "
              "not include them.")
      .def_ro("staging_fallbacks", &MemoryStats::staging_fallbacks,
              "How often staging used pageable memory because pinning was refused.");

  module.def(
      "memory_stats",
      [](const Like<Device>& device, MemoryLocation location) {
        return without_gil([&, named = device.get()] { return memory_stats(named, location); });
      },
      "device"_a, "location"_a = MemoryLocation::Device,
      "Describes the pool from which `device` allocates memory in `location`.");
  module.def(
      "set_memory_limit",
      [](const Like<Device>& device, const Like<ByteCount>& limit, MemoryLocation location) {
        without_gil([&, named = device.get(), bytes = limit.get().bytes] {
          set_memory_limit(named, bytes, location);
        });
      },
      "device"_a, "limit"_a, "location"_a = MemoryLocation::Device,
      "Limits the pool from which `device` allocates memory in `location`. A request beyond the "
      "limit raises `OutOfMemoryError`. Memory in use is never taken away.");
  module.def(
      "set_allocator",
      [](const Like<Device>& device, const std::optional<nb::callable>& allocate,
         const std::optional<nb::callable>& free_bytes) {
        const Device named = device.get();
        std::shared_ptr<DeviceAllocator> allocator;
        if (allocate) {
          allocator =
              make_allocator(named, *allocate, free_bytes ? nb::object(*free_bytes) : nb::none());
        }
        without_gil([&] { set_allocator(named, std::move(allocator)); });
      },
      "device"_a, "allocate"_a.none(), "free_bytes"_a = nb::none(),
      nb::sig("def set_allocator(device: tensorferry._types.DeviceLike, "
              "allocate: collections.abc.Callable[[int], tensorferry._types.TensorLike] | None, "
              "free_bytes: collections.abc.Callable[[], int] | None = None) -> None"),
      "Makes buffers, loads and pagers take the device's memory from `allocate(nbytes)`, which "
      "must return a contiguous, writable tensor on that device. `free_bytes()` says how much more "
      "it could give. Passing `None` restores the device's own allocator.");
  module.def(
      "trim",
      [](const Like<Device>& device) { without_gil([named = device.get()] { trim(named); }); },
      "device"_a, "Returns the cached memory of all of the device's pools to the system.");
}

void bind_transfer_accounts(nb::module_& module) {
  using Stats = HostTransferMemoryStats;
  with_equality(bind_class<Stats>(module, "HostTransferMemoryStats",
                                  "Counts the transfer buffers of one kind, in the whole process."))
      .def_ro("active_bytes", &Stats::active_bytes,
              "The sum of the capacities of the buffers that are in use.")
      .def_ro("peak_bytes", &Stats::peak_bytes,
              "The highest value of `active_bytes` since the peaks were reset.")
      .def_ro("active_allocations", &Stats::active_allocations,
              "The number of buffers that are in use.")
      .def_ro("peak_allocations", &Stats::peak_allocations,
              "The highest value of `active_allocations` since the peaks were reset.");

  module.def("host_transfer_memory_stats", &host_transfer_memory_stats, "kind"_a,
             "Counts the transfer buffers of one kind that users or work in flight hold.");
  module.def("reset_host_transfer_peak_memory", &reset_host_transfer_peak_memory, "kind"_a,
             "Sets the peaks for one kind of transfer buffer to the current values.");
  module.def(
      "host_transfer_capacity_upper_bound",
      [](std::size_t nbytes, HostTransferPolicy policy, const std::optional<Like<Device>>& device) {
        return without_gil([&, named = get(device)] {
          return host_transfer_capacity_upper_bound(nbytes, policy,
                                                    named ? *named : Device::best());
        });
      },
      "nbytes"_a, "policy"_a = HostTransferPolicy::Transfer, "device"_a = nb::none(),
      "Returns the largest `capacity` that a transfer buffer of `nbytes` can have.");
}

}  // namespace

void bind_memory(nb::module_& module) {
  bind_pools(module);
  bind_transfer_accounts(module);
}

}  // namespace ferry::python
