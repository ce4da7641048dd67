#include <nanobind/stl/filesystem.h>

#include <ferry/block_cache.hpp>

#include "import.hpp"
#include "module.hpp"
#include "pytorch.hpp"
#include "transfers.hpp"

namespace ferry::python {
namespace {

using IntegerIterable = nb::typed<nb::iterable, nb::int_>;

/// Keeps every bit of the integer, because two keys that were cut to one would share a block.
BlockKey to_key(nb::handle object) {
  const nb::object number = nb::steal(PyNumber_Index(object.ptr()));
  if (!number.is_valid()) throw nb::python_error();
  int sign = 0;
  const long long small = PyLong_AsLongLongAndOverflow(number.ptr(), &sign);
  if (sign == 0) return small;

  BlockKey key(0);
  key.negative = sign < 0;
  nb::object rest = key.negative ? -number : number;
  for (std::uint64_t& word : key.magnitude) {
    word = PyLong_AsUnsignedLongLongMask(rest.ptr());
    rest = rest >> nb::int_(64);
  }
  if (!rest.equal(nb::int_(0))) {
    throw Error(ErrorCode::InvalidArgument, "BlockCache: a key has more than 256 bits");
  }
  return key;
}

std::vector<BlockKey> to_keys(const IntegerIterable& objects) {
  std::vector<BlockKey> keys;
  for (const nb::handle object : objects) keys.push_back(to_key(object));
  return keys;
}

std::vector<std::int64_t> to_ids(const IntegerIterable& objects) {
  std::vector<std::int64_t> ids;
  for (const nb::handle object : objects) {
    ids.push_back(PyNumber_AsSsize_t(object.ptr(), PyExc_OverflowError));
    if (PyErr_Occurred() != nullptr) throw nb::python_error();
  }
  return ids;
}

/// Python's `BlockCache`. It keeps the layers' Python objects, so that each call can be ordered
/// after their library's work, and can tell PyTorch of a write.
class BoundBlockCache {
 public:
  BoundBlockCache(std::vector<TensorLike> layers, const Like<ByteCount>& host_budget,
                  const Like<ByteCount>& disk_budget,
                  const std::optional<std::filesystem::path>& directory, std::int64_t block_axis)
      : objects_(std::move(layers)),
        views_(import_views(objects_, nullptr)),
        block_axis_(block_axis),
        cache_(make(views_, {host_budget.get().bytes, disk_budget.get().bytes,
                             directory.value_or(""), block_axis})) {}

  [[nodiscard]] const BlockCache& get() const noexcept { return cache_; }

  Event store(const IntegerIterable& keys, const IntegerIterable& ids,
              const std::optional<Stream>& stream) const {
    return transfer(false, to_keys(keys), to_ids(ids), stream);
  }
  Event load(const IntegerIterable& keys, const IntegerIterable& ids,
             const std::optional<Stream>& stream) const {
    return transfer(true, to_keys(keys), to_ids(ids), stream);
  }

  friend std::string to_string(const BoundBlockCache& self) { return to_string(self.cache_); }

 private:
  static BlockCache make(const std::vector<BufferView>& layers, const BlockCacheOptions& options) {
    return without_gil([&] { return BlockCache(layers, options); });
  }

  [[nodiscard]] Event transfer(bool loads, const std::vector<BlockKey>& keys,
                               const std::vector<std::int64_t>& ids,
                               const std::optional<Stream>& stream) const {
    const bool is_on_gpu = cache_.device() != Device::cpu();
    for (const TensorLike& layer : objects_) {
      // Importing a tensor from a GPU is what orders this call after its library's own work.
      if (is_on_gpu) static_cast<void>(import_view(layer, pointer_to(stream)));
      if (loads) pytorch::count_write(layer.object);
    }
    const auto submit = [&](const Stream& on) {
      return loads ? cache_.load(keys, ids, on) : cache_.store(keys, ids, on);
    };
    if (stream) return without_gil([&] { return submit(*stream); });
    for (const BufferView& layer : views_) wait_for_rows(layer, block_axis_, ids, loads);
    return run_blocking(device_for(views_), submit);
  }

  std::vector<TensorLike> objects_;
  std::vector<BufferView> views_;
  std::int64_t block_axis_;
  BlockCache cache_;
};

/// Python's `BlockHold`. It ends without the GIL, because ending takes the cache's lock, and the
/// thread that holds that lock may need the GIL.
class BoundBlockHold {
 public:
  explicit BoundBlockHold(BlockHold hold) noexcept : hold_(std::move(hold)) {}
  BoundBlockHold(BoundBlockHold&&) noexcept = default;
  ~BoundBlockHold() { release(); }

  void release() noexcept { drop_without_gil(std::move(hold_)); }

  friend std::string to_string(const BoundBlockHold& self) { return to_string(self.hold_); }

 private:
  BlockHold hold_;
};

void bind_block_stats(nb::module_& module) {
  using Stats = BlockCacheStats;
  with_equality(
      bind_class<Stats>(module, "BlockCacheStats",
                        "A block cache's counters and current sizes, from `BlockCache.stats`."))
      .def_ro("host_hits", &Stats::host_hits,
              "The number of blocks that `load` took from host memory.")
      .def_ro("disk_hits", &Stats::disk_hits,
              "The number of blocks that `load` took from the disk.")
      .def_ro("misses", &Stats::misses,
              "The number of keys that were given to `match` and that it did not count.")
      .def_ro("host_evictions", &Stats::host_evictions,
              "The number of blocks that left host memory, for the disk or for good.")
      .def_ro("disk_evictions", &Stats::disk_evictions,
              "The number of blocks that were dropped from the disk to make room.")
      .def_ro("losses", &Stats::losses,
              "The number of blocks that were dropped because a read or a write failed.")
      .def_ro("bytes_to_host", &Stats::bytes_to_host,
              "The bytes that have been copied into the cache's host memory.")
      .def_ro("bytes_from_host", &Stats::bytes_from_host,
              "The bytes that have been copied out of the cache's host memory.")
      .def_ro("bytes_to_disk", &Stats::bytes_to_disk,
              "The bytes that have been written to the disk.")
      .def_ro("bytes_from_disk", &Stats::bytes_from_disk,
              "The bytes that have been read from the disk.")
      .def_ro("host_budget", &Stats::host_budget,
              "The most bytes that the cache may keep in host memory.")
      .def_ro("host_bytes", &Stats::host_bytes,
              "The bytes of the blocks that are now in host memory.")
      .def_ro("disk_budget", &Stats::disk_budget,
              "The most bytes that the cache may keep on the disk.")
      .def_ro("disk_bytes", &Stats::disk_bytes,
              "The bytes of the blocks that are now on the disk.");
}

}  // namespace

void bind_block_cache(nb::module_& module) {
  bind_block_stats(module);

  bind_class<BoundBlockHold>(module, "BlockHold",
                             "Keeps some keys of a `BlockCache` from being evicted, until it is "
                             "released or dropped. It can be used in a `with` statement.")
      .def("release", &BoundBlockHold::release,
           "Ends the hold, so that its keys may be evicted again.")
      .def(
          "__enter__", [](nb::object self) { return self; },
          nb::sig("def __enter__(self) -> BlockHold"))
      .def(
          "__exit__", [](BoundBlockHold& self, const nb::args&) { self.release(); },
          nb::sig("def __exit__(self, *exception: object) -> None"));

  bind_class<BoundBlockCache>(
      module, "BlockCache",
      "Keeps copies of an engine's KV blocks by key, in host memory and then on disk. A block is "
      "one index of every layer, and a key is an integer of up to 256 bits.")
      .def(nb::init<std::vector<TensorLike>, const Like<ByteCount>&, const Like<ByteCount>&,
                    const std::optional<std::filesystem::path>&, std::int64_t>(),
           "layers"_a, "host_budget"_a = 0, "disk_budget"_a = 0, "directory"_a = nb::none(),
           nb::kw_only(), "block_axis"_a = 0,
           "Makes a cache for `layers`, which are the engine's own KV tensors, with their blocks "
           "along `block_axis`. The whole host budget is allocated at once. The disk's blocks go "
           "in a nameless file in `directory`, by default the temporary folder.")
      .def("store", &BoundBlockCache::store, "keys"_a, "block_ids"_a, "stream"_a = nb::none(),
           "Copies the blocks `block_ids` into the cache, each under its key. The least recently "
           "used keys are evicted to make room. With no stream it blocks. With one it returns at "
           "once, and later work on that stream may overwrite the blocks.")
      .def(
          "match",
          [](const BoundBlockCache& self, const IntegerIterable& keys) {
            return without_gil([&, wanted = to_keys(keys)] { return self.get().match(wanted); });
          },
          "keys"_a,
          "Returns how many of `keys` are in the cache, counting from the first up to one that is "
          "missing.")
      .def("load", &BoundBlockCache::load, "keys"_a, "block_ids"_a, "stream"_a = nb::none(),
           "Copies the cached block of each key into the layers, at `block_ids`. With no stream it "
           "blocks. If a key is not in the cache, it raises `InvalidArgumentError` and writes "
           "nothing.")
      .def(
          "hold",
          [](const BoundBlockCache& self, const IntegerIterable& keys) {
            return BoundBlockHold(
                without_gil([&, wanted = to_keys(keys)] { return self.get().hold(wanted); }));
          },
          "keys"_a,
          "Keeps the keys from being evicted until the returned hold is released. Raises "
          "`InvalidArgumentError` if a key is not in the cache.")
      .def_prop_ro(
          "block_bytes", [](const BoundBlockCache& self) { return self.get().block_bytes(); },
          "The size in bytes of one block, over all layers.")
      .def_prop_ro(
          "device", [](const BoundBlockCache& self) { return self.get().device(); },
          "The device that holds the layers.")
      .def(
          "stats", [](const BoundBlockCache& self) { return self.get().stats(); }, ReleasesGil(),
          "Returns the cache's counters and current sizes.");
}

}  // namespace ferry::python
