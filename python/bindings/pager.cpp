#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/tuple.h>

#include <ferry/pager.hpp>

#include "load_options.hpp"
#include "module.hpp"
#include "stop.hpp"
#include "viewable.hpp"
#include "wait.hpp"

namespace ferry::python {
namespace {

/// Python's `Lease`. The C++ one lasts until this and its views are released or dropped, and every
/// tensor that another library has made of them is gone.
class SharedLease {
 public:
  explicit SharedLease(Lease lease)
      : lease_holder_(std::make_shared<LeaseHolder>(
            LeaseHolder{std::shared_ptr<const Lease>(new Lease(std::move(lease)), end)})) {}

  [[nodiscard]] const Lease& get() const {
    if (!is_held()) throw Error(ErrorCode::InvalidState, "the lease has been released");
    return *static_cast<const Lease*>(lease_holder_->lease.get());
  }
  [[nodiscard]] View lend(BufferView view) const { return {std::move(view), lease_holder_}; }
  void release() const noexcept { lease_holder_->lease.reset(); }

  friend std::string to_string(const SharedLease& self) {
    return self.is_held() ? to_string(self.get()) : "Lease(released)";
  }

 private:
  /// On a borrowed stream, this waits for work to be issued.
  static void end(const Lease* lease) noexcept {
    drop_without_gil(std::unique_ptr<const Lease>(lease));
  }

  [[nodiscard]] bool is_held() const noexcept { return lease_holder_->lease != nullptr; }

  std::shared_ptr<LeaseHolder> lease_holder_;
};

/// Dropping a pager waits for its thread, which may be waiting for the GIL to call an allocator.
class BoundPager : public Pager {
 public:
  explicit BoundPager(Pager pager) noexcept : Pager(std::move(pager)) {}
  BoundPager(const BoundPager&) = delete;
  BoundPager& operator=(const BoundPager&) = delete;
  ~BoundPager() { drop_without_gil<Pager>(std::move(*this)); }
};

void bind_stats(nb::module_& module) {
  with_equality(bind_class<PagerStats>(module, "PagerStats", "What a pager has done, and holds."))
      .def_ro("hits", &PagerStats::hits, "Acquisitions of what was on the device, or on its way.")
      .def_ro("misses", &PagerStats::misses)
      .def_ro("prefetches", &PagerStats::prefetches)
      .def_ro("evictions", &PagerStats::evictions)
      .def_ro("bytes_to_device", &PagerStats::bytes_to_device)
      .def_ro("bytes_from_device", &PagerStats::bytes_from_device)
      .def_ro("bytes_from_disk", &PagerStats::bytes_from_disk)
      .def_ro("bytes_to_disk", &PagerStats::bytes_to_disk)
      .def_prop_ro(
          "stall_time", [](const PagerStats& self) { return self.stall_time.count(); },
          "The sum of `room_wait_time` and `stream_stall_time`.")
      .def_ro("device_budget", &PagerStats::device_budget)
      .def_ro("device_bytes", &PagerStats::device_bytes)
      .def_ro("peak_device_bytes", &PagerStats::peak_device_bytes)
      .def_ro("leased_bytes", &PagerStats::leased_bytes)
      .def_ro("host_budget", &PagerStats::host_budget)
      .def_ro("host_bytes", &PagerStats::host_bytes)
      .def_ro("peak_host_bytes", &PagerStats::peak_host_bytes)
      .def_ro("in_flight_bytes", &PagerStats::in_flight_bytes)
      .def_ro("staging_bytes", &PagerStats::staging_bytes)
      .def_prop_ro(
          "room_wait_time", [](const PagerStats& self) { return self.room_wait_time.count(); },
          "The seconds for which acquisitions blocked the host.")
      .def_prop_ro(
          "stream_stall_time",
          [](const PagerStats& self) { return self.stream_stall_time.count(); },
          "The seconds for which streams had nothing to do but wait for their leases' data.")
      .def_ro("stream_stalls", &PagerStats::stream_stalls, "How often they did.");
}

void bind_lease(nb::module_& module) {
  bind_class<SharedLease>(module, "Lease",
                          "Keeps a group on the device. A tensor that another library has made of "
                          "one of its views keeps it there too, even after `release()`.")
      .def(
          "views",
          [](const SharedLease& self) {
            nb::typed<nb::dict, nb::str, View> views;
            for (const auto& [name, view] : self.get().views())
              views[nb::cast(name)] = self.lend(view);
            return views;
          },
          "The group's tensors by name.")
      .def(
          "__getitem__",
          [](const SharedLease& self, std::string_view name) {
            return self.lend(self.get().at(name));
          },
          "name"_a)
      .def(
          "view", [](const SharedLease& self) { return self.lend(self.get().view()); },
          "The only tensor of the group.")
      .def_prop_ro(
          "ready", [](const SharedLease& self) { return self.get().ready(); },
          "Completes when the data has arrived.")
      .def("release", &SharedLease::release, "Ends it. Any new use of its views raises.")
      .def(
          "__enter__", [](nb::object self) { return self; },
          nb::sig("def __enter__(self) -> Lease"))
      .def(
          "__exit__", [](const SharedLease& self, const nb::args&) { self.release(); },
          nb::sig("def __exit__(self, *exception: object) -> None"));
}

void construct(BoundPager* self, const std::optional<Like<Device>>& device,
               const std::optional<Like<ByteCount>>& device_budget,
               const Like<ByteCount>& host_budget,
               const std::optional<std::filesystem::path>& spill_directory,
               const Like<PagerPolicy>& policy, double lease_timeout) {
  PagerOptions options{.host_budget = host_budget.get().bytes,
                       .spill_directory = spill_directory.value_or(""),
                       .policy = policy.get(),
                       .lease_timeout = std::chrono::duration<double>(lease_timeout)};
  if (device_budget) options.device_budget = device_budget->get().bytes;
  new (self) BoundPager(without_gil(
      [&, named = get(device)] { return Pager(named ? *named : Device::best(), options); }));
}

Placement lease_placement(const Pager& pager, const std::optional<Stream>& stream) {
  return {stream, stream ? std::nullopt : std::optional(pager.device())};
}

SharedLease acquire(const BoundPager& self, std::string_view key,
                    const std::optional<Stream>& stream, LeaseMode mode,
                    const std::optional<StopFlag>& stop) {
  const Placement placement = lease_placement(self, stream);
  SharedLease lease = with_signal_watch(stop, [&](const StopToken& token) {
    return SharedLease(self.acquire(key, placement.stream, mode, token));
  });
  if (placement.blocks) wait(lease.get().ready());
  return lease;
}

std::vector<SharedLease> acquire_all(const BoundPager& self, const std::vector<std::string>& keys,
                                     const std::optional<Stream>& stream, LeaseMode mode,
                                     const std::optional<StopFlag>& stop) {
  const Placement placement = lease_placement(self, stream);
  std::vector<SharedLease> leases = with_signal_watch(stop, [&](const StopToken& token) {
    std::vector<SharedLease> shared;
    for (Lease& lease : self.acquire_all(keys, placement.stream, mode, token)) {
      shared.emplace_back(std::move(lease));
    }
    return shared;
  });
  if (placement.blocks) {
    for (const SharedLease& lease : leases) wait(lease.get().ready());
  }
  return leases;
}

std::optional<SharedLease> try_acquire(const BoundPager& self, std::string_view key,
                                       const std::optional<Stream>& stream, LeaseMode mode) {
  const Placement placement = lease_placement(self, stream);
  const WithoutGil released;
  std::optional<Lease> lease = self.try_acquire(key, placement.stream, mode);
  if (!lease) return std::nullopt;
  return SharedLease(std::move(*lease));
}

}  // namespace

void bind_pager(nb::module_& module) {
  bind_stats(module);
  bind_lease(module);

  bind_class<BoundPager>(
      module, "Pager",
      "Keeps named groups of tensors on a device, in host memory or on disk, under "
      "budgets. It learns from their use what to fetch ahead, and what to evict.")
      .def("__init__", &construct, "device"_a = nb::none(), nb::kw_only(),
           "device_budget"_a = nb::none(), "host_budget"_a = 0, "spill_directory"_a = nb::none(),
           "policy"_a = "auto", "lease_timeout"_a = 0.0,
           "By default it has the best device, and half of what that device's pool can have.")
      .def(
          "add",
          [](const BoundPager& self, std::string_view key, const Checkpoint& checkpoint,
             const std::vector<std::string>& names, const std::optional<Like<DType>>& dtype,
             const std::optional<Slices>& slices, const Like<ReadMode>& read, bool dequantize) {
            const LoadOptions options = load_options(dtype, slices, read.get(), dequantize);
            without_gil([&] { self.add(key, checkpoint, names, options); });
          },
          "key"_a, "checkpoint"_a, "names"_a, nb::kw_only(), "dtype"_a = nb::none(),
          "slices"_a = nb::none(), "read"_a = "auto", "dequantize"_a = false,
          "A read-only group of a checkpoint's tensors.")
      .def(
          "add",
          [](const BoundPager& self, std::string_view key,
             const Bound<ImmutableHostTransferBuffer>& buffer) { self.add(key, buffer.value); },
          "key"_a, "buffer"_a, ReleasesGil(), "A read-only tensor that is copied from `buffer`.")
      .def(
          "add",
          [](const BoundPager& self, std::string_view key, const std::vector<std::int64_t>& shape,
             const Like<DType>& dtype) {
            without_gil([&, type = dtype.get()] { self.add(key, Shape(shape), type); });
          },
          "key"_a, "shape"_a, "dtype"_a, "A writable block, of zeros at first.")
      .def(
          "add_parts",
          [](const BoundPager& self, std::string_view key, const Checkpoint& checkpoint,
             const std::vector<std::tuple<std::string, std::string, Like<TensorRegion>>>& given,
             const std::optional<Like<DType>>& dtype, const Like<ReadMode>& read, bool dequantize) {
            std::vector<GroupPart> parts;
            parts.reserve(given.size());
            for (const auto& [name, tensor, region] : given)
              parts.push_back({name, tensor, region.get()});
            const LoadOptions options = load_options(dtype, std::nullopt, read.get(), dequantize);
            without_gil([&] { self.add_parts(key, checkpoint, parts, options); });
          },
          "key"_a, "checkpoint"_a, "parts"_a, nb::kw_only(), "dtype"_a = nb::none(),
          "read"_a = "auto", "dequantize"_a = false,
          "A read-only group of parts, each a name, a stored tensor's name and a region.")
      .def(
          "add_joined",
          [](const BoundPager& self, std::string_view key, const Checkpoint& checkpoint,
             const std::vector<std::tuple<std::string, Like<TensorRegion>>>& given,
             const std::optional<Like<DType>>& dtype, const Like<ReadMode>& read, bool dequantize) {
            std::vector<GroupPart> parts;
            parts.reserve(given.size());
            for (const auto& [tensor, region] : given) parts.push_back({"", tensor, region.get()});
            const LoadOptions options = load_options(dtype, std::nullopt, read.get(), dequantize);
            without_gil([&] { self.add_joined(key, checkpoint, parts, options); });
          },
          "key"_a, "checkpoint"_a, "parts"_a, nb::kw_only(), "dtype"_a = nb::none(),
          "read"_a = "auto", "dequantize"_a = false,
          "A read-only tensor of one axis that holds the parts end to end. Each is a stored "
          "tensor's name and a region.")
      .def("remove", &Pager::remove, "key"_a, ReleasesGil(),
           "Forgets a group and its contents. Leases on it stay valid.")
      .def("__contains__", &Pager::contains, "key"_a, ReleasesGil())
      .def("prefetch", &Pager::prefetch, "key"_a, ReleasesGil(),
           "Asks for a group to be fetched as soon as there is room.")
      .def("cancel_prefetch", &Pager::cancel_prefetch, "key"_a, ReleasesGil(),
           "Takes back a `prefetch`, and says whether it was in time to save the transfer.")
      .def("acquire", &acquire, "key"_a, "stream"_a = nb::none(), "mode"_a = LeaseMode::ReadWrite,
           nb::kw_only(), "stop"_a = nb::none(),
           "Leases a group. It orders `stream` after the data's arrival, or with none, waits.")
      .def("acquire_all", &acquire_all, "keys"_a, "stream"_a = nb::none(),
           "mode"_a = LeaseMode::ReadWrite, nb::kw_only(), "stop"_a = nb::none(),
           "Leases all of the groups or none, and fetches the missing ones together.")
      .def("try_acquire", &try_acquire, "key"_a, "stream"_a = nb::none(),
           "mode"_a = LeaseMode::ReadWrite,
           "Leases a group if it has arrived on the device. Otherwise gives None, and fetches "
           "nothing.")
      .def(
          "synchronize",
          [](const BoundPager& self) {
            call_interruptibly([pager = Pager(self)] { pager.synchronize(); });
          },
          "Blocks until the pager's own transfers are complete.")
      .def_prop_ro("device", &Pager::device)
      .def("stats", &Pager::stats, ReleasesGil(), "Its counters and levels, as they are now.");
}

}  // namespace ferry::python
