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

/// Python's `Lease`. The C++ lease ends once this object is released, or is dropped along with its
/// views, and every tensor that another library has made from the views is gone.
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
  /// Ends the lease without the GIL, because on a borrowed stream that waits for work to be issued.
  static void end(const Lease* lease) noexcept {
    drop_without_gil(std::unique_ptr<const Lease>(lease));
  }

  [[nodiscard]] bool is_held() const noexcept { return lease_holder_->lease != nullptr; }

  std::shared_ptr<LeaseHolder> lease_holder_;
};

/// Python's `Pager`. It is dropped without the GIL, because dropping waits for the pager's running
/// callback, which may be waiting for the GIL to call an allocator.
class BoundPager : public Pager {
 public:
  explicit BoundPager(Pager pager) noexcept : Pager(std::move(pager)) {}
  BoundPager(const BoundPager&) = delete;
  BoundPager& operator=(const BoundPager&) = delete;
  ~BoundPager() { drop_without_gil<Pager>(std::move(*this)); }
};

void bind_stats(nb::module_& module) {
  with_equality(bind_class<PagerStats>(module, "PagerStats",
                                       "A pager's counters and current sizes, from `Pager.stats`."))
      .def_ro("hits", &PagerStats::hits,
              "The number of acquisitions whose group was on the device, or on its way there.")
      .def_ro("misses", &PagerStats::misses,
              "The number of acquisitions that had to fetch their group.")
      .def_ro("prefetches", &PagerStats::prefetches,
              "The number of groups that were fetched before they were acquired.")
      .def_ro("evictions", &PagerStats::evictions, "The number of evictions from the device.")
      .def_ro("bytes_to_device", &PagerStats::bytes_to_device,
              "The bytes that have been moved to the device.")
      .def_ro("bytes_from_device", &PagerStats::bytes_from_device,
              "The bytes of writable blocks that have been written back from the device.")
      .def_ro("bytes_from_disk", &PagerStats::bytes_from_disk,
              "The bytes that have been read from checkpoints and the spill file.")
      .def_ro("bytes_to_disk", &PagerStats::bytes_to_disk,
              "The bytes that have been written to the spill file.")
      .def_prop_ro(
          "stall_time", [](const PagerStats& self) { return self.stall_time.count(); },
          "The sum of `room_wait_time` and `stream_stall_time`, in seconds.")
      .def_ro("device_budget", &PagerStats::device_budget,
              "The most bytes that the pager may keep on the device.")
      .def_ro("device_bytes", &PagerStats::device_bytes,
              "The bytes that the pager now has on the device.")
      .def_ro("peak_device_bytes", &PagerStats::peak_device_bytes,
              "The highest value that `device_bytes` has had.")
      .def_ro("leased_bytes", &PagerStats::leased_bytes,
              "The part of `device_bytes` that is under leases that are still held.")
      .def_ro("host_budget", &PagerStats::host_budget,
              "The most bytes that the pager may keep in host memory.")
      .def_ro("host_bytes", &PagerStats::host_bytes,
              "The bytes that the pager now has in host memory.")
      .def_ro("peak_host_bytes", &PagerStats::peak_host_bytes,
              "The highest value that `host_bytes` has had.")
      .def_ro("in_flight_bytes", &PagerStats::in_flight_bytes,
              "The bytes of the pager's own transfers that have not finished.")
      .def_ro("staging_bytes", &PagerStats::staging_bytes,
              "The bytes of the device's staging memory, which no budget counts.")
      .def_prop_ro(
          "room_wait_time", [](const PagerStats& self) { return self.room_wait_time.count(); },
          "The seconds for which acquisitions blocked the host while they waited for room.")
      .def_prop_ro(
          "stream_stall_time",
          [](const PagerStats& self) { return self.stream_stall_time.count(); },
          "The seconds for which streams had nothing to do but wait for their leases' data.")
      .def_ro("stream_stalls", &PagerStats::stream_stalls,
              "How often a stream had nothing to do but wait for a lease's data.");
}

void bind_lease(nb::module_& module) {
  bind_class<SharedLease>(module, "Lease",
                          "Keeps a group of tensors on the device until it is released or dropped. "
                          "It can be used in a `with` statement, and `lease[name]` is a view of "
                          "one tensor.\n\nA tensor that another library has made from one of the "
                          "views keeps the group on the device too, even after `release()`.")
      .def(
          "views",
          [](const SharedLease& self) {
            nb::typed<nb::dict, nb::str, View> views;
            for (const auto& [name, view] : self.get().views())
              views[nb::cast(name)] = self.lend(view);
            return views;
          },
          "Returns views of the group's tensors, by name.")
      .def(
          "__getitem__",
          [](const SharedLease& self, std::string_view name) {
            return self.lend(self.get().at(name));
          },
          "name"_a)
      .def(
          "view", [](const SharedLease& self) { return self.lend(self.get().view()); },
          "Returns a view of the group's only tensor. Raises `InvalidArgumentError` if it has "
          "several.")
      .def_prop_ro(
          "ready", [](const SharedLease& self) { return self.get().ready(); },
          "The event that completes when the group's data has arrived on the device.")
      .def("release", &SharedLease::release,
           "Ends the lease. Work that was already submitted still runs, but any new use of its "
           "views raises `InvalidStateError`.")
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
      "Keeps named groups of tensors on a device, in host memory or on disk, under byte budgets. "
      "It learns from the order of their use what to fetch ahead and what to evict.")
      .def("__init__", &construct, "device"_a = nb::none(), nb::kw_only(),
           "device_budget"_a = nb::none(), "host_budget"_a = 0, "spill_directory"_a = nb::none(),
           "policy"_a = "auto", "lease_timeout"_a = 0.0,
           "Makes a pager for `device`, by default the best one.\n\n`device_budget` is by default "
           "half of the limit of the device's pool. `host_budget` is for evicted blocks, and for "
           "checkpoint tensors so that they need not be read again. Blocks that the host has no "
           "room for go to `spill_directory`, by default the temporary folder. An acquisition that "
           "does not fit waits up to `lease_timeout` seconds for other threads to release their "
           "leases.")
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
          "Adds a read-only group of a checkpoint's tensors, under `key`. Nothing is read yet. The "
          "options are as for `Checkpoint.load`.")
      .def(
          "add",
          [](const BoundPager& self, std::string_view key,
             const Bound<ImmutableHostTransferBuffer>& buffer) { self.add(key, buffer.value); },
          "key"_a, "buffer"_a, ReleasesGil(),
          "Adds a read-only tensor that is copied from `buffer` whenever it is fetched. No budget "
          "counts the buffer.")
      .def(
          "add",
          [](const BoundPager& self, std::string_view key, const std::vector<std::int64_t>& shape,
             const Like<DType>& dtype) {
            without_gil([&, type = dtype.get()] { self.add(key, Shape(shape), type); });
          },
          "key"_a, "shape"_a, "dtype"_a,
          "Adds a writable block, which holds zeros at first. Its contents are kept when it is "
          "evicted.")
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
          "Adds a read-only group of parts of tensors. Each part is its name in the group, a "
          "stored tensor's name, and a region of that tensor.")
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
          "Adds a read-only group of one tensor with one axis, which holds the parts end to end. "
          "Each part is a stored "
          "tensor's name and a region.")
      .def("remove", &Pager::remove, "key"_a, ReleasesGil(),
           "Removes a group and its contents. Leases on it stay valid.")
      .def("__contains__", &Pager::contains, "key"_a, ReleasesGil())
      .def("prefetch", &Pager::prefetch, "key"_a, ReleasesGil(),
           "Asks for a group to be fetched as soon as there is room, and does not wait for it.")
      .def("cancel_prefetch", &Pager::cancel_prefetch, "key"_a, ReleasesGil(),
           "Cancels a `prefetch`, and returns whether that was in time to avoid the transfer.")
      .def("acquire", &acquire, "key"_a, "stream"_a = nb::none(), "mode"_a = LeaseMode::ReadWrite,
           nb::kw_only(), "stop"_a = nb::none(),
           "Brings a group onto the device, and returns a `Lease` that keeps it there.\n\nWith no "
           "stream it blocks until the data has arrived. With one it blocks only to wait for room, "
           "and the stream's later work runs after the data has arrived. Raises `OutOfMemoryError` "
           "if the group cannot fit beside the leases that are held.")
      .def("acquire_all", &acquire_all, "keys"_a, "stream"_a = nb::none(),
           "mode"_a = LeaseMode::ReadWrite, nb::kw_only(), "stop"_a = nb::none(),
           "Acquires several groups as `acquire` does, and returns their leases in the order of "
           "`keys`. It leases all of them or none, and fetches the missing ones together.")
      .def("try_acquire", &try_acquire, "key"_a, "stream"_a = nb::none(),
           "mode"_a = LeaseMode::ReadWrite,
           "Returns a lease if the group has already arrived on the device and no thread is "
           "waiting for leases to be released. Otherwise returns `None`, and fetches nothing.")
      .def(
          "synchronize",
          [](const BoundPager& self) {
            call_interruptibly([pager = Pager(self)] { pager.synchronize(); });
          },
          "Blocks until the pager's own transfers are complete.")
      .def_prop_ro("device", &Pager::device, "The device onto which groups are fetched.")
      .def("stats", &Pager::stats, ReleasesGil(),
           "Returns the pager's counters and current sizes.");
}

}  // namespace ferry::python
