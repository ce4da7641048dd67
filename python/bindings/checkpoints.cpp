#include <algorithm>

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/tuple.h>

#include <ferry/checkpoint.hpp>
#include <ferry/pending.hpp>

#include "errors.hpp"
#include "import.hpp"
#include "load_options.hpp"
#include "module.hpp"
#include "named_tensors.hpp"
#include "pytorch.hpp"
#include "sources.hpp"
#include "stop.hpp"
#include "transfers.hpp"
#include "viewable.hpp"
#include "wait.hpp"

namespace ferry::python {
namespace {

using Names = std::optional<std::vector<std::string>>;
using Tensors = nb::typed<nb::mapping, nb::str, TensorLike>;
using Parts = std::vector<std::tuple<std::string, Like<TensorRegion>, TensorLike>>;

Checkpoint warn_about(Checkpoint checkpoint) {
  warn_of(checkpoint.warnings());
  return checkpoint;
}

Checkpoint open_path(std::filesystem::path path, OpenOptions options) {
  if (options.file_system || !is_url(path)) {
    if (!options.file_system) options.file_system = file_system_for_url(path);
    return without_gil([&] { return Checkpoint::open(path, options); });
  }
  // A server may be slow to answer, so Ctrl-C must be able to stop the open.
  const Cancellation cancellation{};
  options.stop = cancellation;
  const auto opened = std::make_shared<std::optional<Checkpoint>>();
  call_interruptibly([=] { *opened = Checkpoint::open(path, options); }, &cancellation);
  return opened->value();
}

Checkpoint open(nb::handle location, const std::optional<std::string>& variant,
                const std::optional<std::string>& revision, nb::handle filesystem,
                bool only_safetensors) {
  OpenOptions options{.variant = variant.value_or(""),
                      .revision = revision.value_or(""),
                      .only_safetensors = only_safetensors};
  if (!filesystem.is_none()) options.file_system = make_file_system(filesystem);
  try {
    if (std::filesystem::path path; nb::try_cast(location, path)) {
      return warn_about(open_path(std::move(path), std::move(options)));
    }
    if (!PyMemoryView_Check(location.ptr()) && !nb::hasattr(location, "seek")) {
      throw nb::type_error(
          ("open: expected a path, a memoryview or a binary file, not " + class_name(location))
              .c_str());
    }
    if (variant || revision || options.file_system) {
      throw Error(ErrorCode::InvalidArgument,
                  "open: only a path has a variant, a revision or a filesystem");
    }
    const NamedSource named = make_source(location);
    return without_gil([&] { return Checkpoint::open_source(named.source, named.name, options); });
  } catch (const Error&) {
    // A source's read may have met Ctrl-C.
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    throw;
  }
}

// NOLINTBEGIN(misc-no-recursion): lists nest no deeper than their parser allows
struct ToPython {
  template <class Number>
  nb::object operator()(Number number) const {
    return nb::cast(number);
  }
  /// Invalid UTF-8 is escaped, because a tokenizer's vocabulary may have single bytes as strings.
  nb::object operator()(const std::string& text) const {
    PyObject* decoded = PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "surrogateescape");
    if (decoded == nullptr) throw nb::python_error();
    return nb::steal(decoded);
  }
  template <class Item>
  nb::object operator()(const std::vector<Item>& items) const {
    nb::list list;
    for (const Item& item : items) list.append((*this)(item));
    return list;
  }
  nb::object operator()(const MetadataValue& value) const { return std::visit(*this, value.value); }
};
// NOLINTEND(misc-no-recursion)

nb::typed<nb::dict, nb::str, nb::any> typed_metadata(const Checkpoint& self) {
  nb::dict values;
  for (const auto& [key, value] : self.typed_metadata())
    values[ToPython()(key)] = ToPython()(value);
  return values;
}

nb::tuple reduce(const Checkpoint& self) {
  const std::string& location = self.location();
  if (location.empty()) {
    throw nb::type_error("only a checkpoint of local files, or from a URL, can be pickled");
  }
  const nb::object package = nb::module_::import_("tensorferry");
  const nb::object given = self.path().empty()
                               ? nb::object(nb::bytes(location.data(), location.size()))
                               : nb::cast(self.path());
  return nb::make_tuple(package.attr("_reopen"), nb::make_tuple(given));
}

std::optional<nb::bytes> read_beside(const Checkpoint& self, std::string_view name) {
  const std::optional<std::string> contents = with_signal_watch(
      std::nullopt, [&](const StopToken& stop) { return self.read_beside(name, stop); });
  if (!contents) return std::nullopt;
  return nb::bytes(contents->data(), contents->size());
}

nb::bytearray read_file(const Checkpoint& self, std::size_t file, std::uint64_t offset,
                        std::size_t size) {
  // An empty read at the end checks the range before any memory is allocated.
  self.read_file(file, offset + std::min(size, SIZE_MAX - offset), {});
  auto bytes = nb::steal<nb::bytearray>(
      PyByteArray_FromStringAndSize(nullptr, static_cast<Py_ssize_t>(size)));
  if (!bytes.is_valid()) throw nb::python_error();
  const std::span room(reinterpret_cast<std::byte*>(PyByteArray_AsString(bytes.ptr())), size);
  if (!self.path().empty()) {  // A local read is too short to need Ctrl-C.
    without_gil([&] { self.read_file(file, offset, room); });
  } else {
    with_signal_watch(std::nullopt,
                      [&](const StopToken& stop) { self.read_file(file, offset, room, stop); });
  }
  return bytes;
}

/// Returns a tensor's dtype name, shape, offset and size as a tuple. For a caller that asks about
/// many small tensors, this is cheaper than a `TensorInfo`.
std::tuple<std::string_view, std::vector<std::int64_t>, std::uint64_t, std::size_t> entry(
    const Checkpoint& self, std::string_view name) {
  const TensorInfo& tensor = self.tensor(name);
  return {
      tensor.dtype_name, {tensor.shape.begin(), tensor.shape.end()}, tensor.offset, tensor.nbytes};
}

nb::typed<nb::list, nb::str> list_names(const Checkpoint& self) {
  nb::list all;
  for (const TensorInfo& tensor : self.tensors()) all.append(tensor.name);
  return all;
}

nb::typed<nb::dict, nb::str, Bound<Array>> load(
    const Checkpoint& self, const std::optional<Like<Device>>& device,
    const std::optional<Like<DType>>& dtype, Names names, const std::optional<Slices>& slices,
    const Like<ReadMode>& read, const Progress& progress, const std::optional<StopFlag>& stop,
    const std::optional<Stream>& stream, bool dequantize) {
  const Cancellation cancellation{stop};
  LoadOptions options = load_options(dtype, slices, read.get(), dequantize);
  options.names = std::move(names);
  options.progress = callback_for(progress);
  options.stop = cancellation;

  const Placement placement(stream, get(device));
  Checkpoint::Arrays arrays = without_gil([&] { return self.load(placement.stream, options); });
  if (placement.blocks) wait_or_cancel(placement.stream.record(), cancellation);

  nb::dict in_stored_order;
  for (const TensorInfo& tensor : self.tensors(options)) {
    in_stored_order[nb::cast(tensor.name)] = Bound(std::move(arrays.at(tensor.name)));
  }
  return in_stored_order;
}

/// Calls `submit` to start a load into `views`. With no stream, waits for the load.
template <class Submit>
Event load_views(const NamedViews& views, LoadOptions options, const Progress& progress,
                 const std::optional<StopFlag>& stop, const std::optional<Stream>& stream,
                 Submit submit) {
  const Cancellation cancellation{stop};
  options.progress = callback_for(progress);
  options.stop = cancellation;
  const Placement placement = placement_for(views, stream);
  if (placement.blocks) {
    // Earlier work is awaited first, so that Ctrl-C finds the load either not yet submitted, or
    // running and able to stop soon.
    for (const auto& [name, view] : views) wait_ignoring_failures(pending_accesses(view));
  }
  const Event event = without_gil([&] { return submit(placement.stream, options); });
  if (placement.blocks) wait_or_cancel(event, cancellation);
  return event;
}

Event load_into(const Checkpoint& self, const Tensors& dsts, const std::optional<Slices>& slices,
                const Like<ReadMode>& read, const Progress& progress,
                const std::optional<StopFlag>& stop, const std::optional<Stream>& stream,
                bool dequantize) {
  LoadOptions options = load_options(std::nullopt, slices, read.get(), dequantize);
  const auto import_one = [&](const std::string& name, nb::handle tensor) {
    if (!pytorch::is_distributed(tensor))
      return import_named(name, tensor, pointer_to(stream), true);
    if (options.regions.contains(name)) {
      throw Error(ErrorCode::InvalidArgument, "load_into: the DTensor for \"" + printable(name) +
                                                  "\" has its own region, so it takes no slice");
    }
    const nb::object shard =
        nb::module_::import_("tensorferry.torch._distributed")
            .attr("local_shard")(
                tensor, self.tensors({.names = {{name}}, .dequantize = dequantize}).front());
    options.regions.emplace(name, Like<TensorRegion>{shard[0]}.get());
    return import_named(name, nb::object(shard[1]), pointer_to(stream), true);
  };
  const NamedViews views = import_mapping(dsts, import_one);
  return load_views(views, std::move(options), progress, stop, stream,
                    [&](const Stream& on, const LoadOptions& chosen) {
                      return self.load_into(views, on, chosen);
                    });
}

Event load_parts(const Checkpoint& self, const Parts& dsts, const Like<ReadMode>& read,
                 const Progress& progress, const std::optional<StopFlag>& stop,
                 const std::optional<Stream>& stream, bool dequantize) {
  NamedViews views;
  std::vector<TensorPart> parts;
  for (const auto& [name, region, tensor] : dsts) {
    views.emplace_back(name, import_named(name, tensor.object, pointer_to(stream), true));
    parts.push_back({name, region.get(), views.back().second});
  }
  return load_views(views, {.read = read.get(), .dequantize = dequantize}, progress, stop, stream,
                    [&](const Stream& on, const LoadOptions& options) {
                      return self.load_into(parts, on, options);
                    });
}

void bind_descriptions(nb::module_& module) {
  using Position = std::optional<std::int64_t>;
  with_equality(bind_class<Slice>(module, "Slice", "The part of a tensor to load, along one axis."))
      .def(nb::init<std::int64_t, Position, Position, std::int64_t, Position>(), "axis"_a = 0,
           "start"_a = nb::none(), "stop"_a = nb::none(), "step"_a = 1, "index"_a = nb::none(),
           "Selects NumPy's `start:stop:step` along `axis`, or else the one position `index`, "
           "which drops the axis.")
      .def_static("shard", &Slice::shard, "axis"_a, "rank"_a, "ranks"_a,
                  "Returns the slice for one of `ranks` ranks, cut as `torch.chunk` cuts: the last "
                  "parts may be short or empty.")
      .def_ro("rank", &Slice::rank, "The rank whose part this is, if it was made by `shard`.")
      .def_ro("ranks", &Slice::ranks,
              "The number of ranks if it was made by `shard`, and otherwise 0.")
      .def_ro("axis", &Slice::axis, "The axis that is cut.")
      .def_ro("start", &Slice::start, "The first position, or `None` for the default.")
      .def_ro("stop", &Slice::stop, "The position to stop before, or `None` for the default.")
      .def_ro("step", &Slice::step, "The distance between the positions that are taken.")
      .def_ro("index", &Slice::index, "The one position to take, or `None` for a range.");

  bind_class<TensorInfo>(module, "TensorInfo", "Describes one tensor of a checkpoint.")
      .def_ro("name", &TensorInfo::name, "The tensor's name.")
      .def_ro("dtype", &TensorInfo::dtype,
              "The type of the elements. It is `U8` for GGUF's quantised types.")
      .def_ro("dtype_name", &TensorInfo::dtype_name,
              "The type as the file format spells it, such as 'F8_E4M3' or 'Q4_K'.")
      .def_ro("shape", &TensorInfo::shape, "The extent of each axis, in elements.")
      .def_ro("nbytes", &TensorInfo::nbytes, "The size in bytes.")
      .def_ro("file", &TensorInfo::file,
              "The index in `Checkpoint.files` of the file that holds the tensor.")
      .def_ro("offset", &TensorInfo::offset, "Where the tensor's bytes start in that file.")
      .def_ro("block_elements", &TensorInfo::block_elements,
              "The number of elements in one block of a quantised type, and otherwise 1.")
      .def_ro("encoding", &TensorInfo::encoding,
              "The quantised scheme that the tensor is a part of, such as 'gptq', or '' for a "
              "plain tensor.")
      .def_ro("verbatim", &TensorInfo::verbatim,
              "Whether the elements are the bytes at `offset`, unchanged. It is false for a tensor "
              "that is stored strided, big-endian or compressed, or is decoded.");

  with_equality(bind_class<ReadStats>(module, "ReadStats",
                                      "Counts what a checkpoint's loads have read, by method."))
      .def_ro("buffered_bytes", &ReadStats::buffered_bytes,
              "The bytes that were read through the page cache.")
      .def_ro("direct_bytes", &ReadStats::direct_bytes,
              "The bytes that were read with direct I/O, past the page cache.")
      .def_ro("mapped_bytes", &ReadStats::mapped_bytes,
              "The bytes that were copied from a mapping of the file.")
      .def_ro(
          "direct_fallbacks", &ReadStats::direct_fallbacks,
          "The number of files for which direct I/O was refused, so that buffered reads were used.")
      .def_ro("zero_copy_bytes", &ReadStats::zero_copy_bytes,
              "The bytes that were given as a mapping of the file, with no copy.")
      .def_ro("fetched_bytes", &ReadStats::fetched_bytes,
              "The bytes that were received from a server, including the files' headers.")
      .def_ro("requests", &ReadStats::requests,
              "The number of requests that were sent to a server.")
      .def_ro("retries", &ReadStats::retries,
              "The number of those requests that repeated a failed one.");

  nb::class_<StopFlag>(module, "StopToken",
                       "Cancels a load, a save, a conversion, a comparison or a pager's wait. Pass "
                       "it as `stop=`, and call `request_stop` from any thread.")
      .def(nb::init<>())
      .def("request_stop", &StopFlag::request_stop,
           "Asks the work to stop. Work that has not finished raises `CancelledError`.")
      .def("stop_requested", &StopFlag::stop_requested,
           "Returns whether `request_stop` has been called.");
}

}  // namespace

void bind_checkpoints(nb::module_& module) {
  bind_descriptions(module);

  constexpr const char* opens =
      "Opens a checkpoint, and reads and checks its headers. No tensor is loaded yet.\n\n`path` is "
      "a file, an index of shards or a folder. It may be a URL: http, https, hf, s3, or any scheme "
      "that fsspec knows. It may also be one file's contents, as a `memoryview` or a binary file "
      "that can seek.\n\n`variant` picks a folder's files, such as 'fp16' for "
      "model.fp16.safetensors. `revision` is a branch, tag or commit on the Hugging Face Hub. "
      "`filesystem` is an fsspec file system in which to look up the path. With "
      "`only_safetensors`, anything but a single safetensors file is refused.\n\nRaises `IoError` "
      "or `BadFormatError`, with the path and the cause.";
  constexpr const char* signature =
      "def open(path: str | bytes | os.PathLike[str] | tensorferry._sources.Contents, *, variant: "
      "str | None = None, revision: str | None = None, filesystem: "
      "tensorferry._sources.AbstractFileSystem | None = None, only_safetensors: bool = False) -> "
      "Checkpoint";
  bind_class<Checkpoint>(module, "Checkpoint",
                         "An open checkpoint: the tensors in one or more safetensors, GGUF, "
                         "PyTorch or NumPy files. Any thread may use it.")
      .def_static("open", &open, "path"_a, nb::kw_only(), "variant"_a = nb::none(),
                  "revision"_a = nb::none(), "filesystem"_a = nb::none(),
                  "only_safetensors"_a = false, nb::sig(signature), opens)
      .def("__reduce__", &reduce,
           "Pickles the checkpoint as its `location`, which is opened again when it is unpickled.")
      .def_prop_ro(
          "path",
          [](const Checkpoint& self) {
            return self.path().empty() ? std::nullopt : std::optional(self.path());
          },
          "The absolute path of the checkpoint's index or only file, or `None` if that is not a "
          "local file.")
      .def_prop_ro(
          "location",
          [](const Checkpoint& self) -> std::optional<nb::str> {
            if (self.location().empty()) return std::nullopt;
            return nb::steal<nb::str>(PyUnicode_DecodeFSDefault(self.location().c_str()));
          },
          "The path or URL with which `open` can open the checkpoint again, or `None` if there is "
          "none. A URL keeps any password or signature that it was given with.")
      .def(
          "tensors",
          [](const Checkpoint& self, const std::optional<Like<DType>>& dtype, Names names,
             const std::optional<Slices>& slices, bool dequantize) {
            LoadOptions options = load_options(dtype, slices, ReadMode::Auto, dequantize);
            options.names = std::move(names);
            return self.tensors(options);
          },
          nb::kw_only(), "dtype"_a = nb::none(), "names"_a = nb::none(), "slices"_a = nb::none(),
          "dequantize"_a = false,
          "Describes the tensors that `load` would return with these arguments.")
      .def("tensor", &Checkpoint::tensor, "name"_a, nb::rv_policy::copy,
           "Describes the tensor `name`. Raises `InvalidArgumentError` if there is none.")
      .def("_entry", &entry, "name"_a, "Returns a tensor's dtype name, shape, offset and size.")
      .def("names", &list_names,
           "Returns the tensors' names, in the order in which they are stored.")
      .def_prop_ro("warnings", &Checkpoint::warnings,
                   "The warnings that `open` issued, as sentences.")
      .def("check_complete", &Checkpoint::check_complete,
           "Raises `BadFormatError` if the index lists a tensor that its shard lacks.")
      .def("read_file", &read_file, "file"_a, "offset"_a, "size"_a,
           "Reads `size` bytes of `files[file]` from `offset`, as they are stored. It blocks.")
      .def("read_beside", &read_beside, "name"_a,
           "Reads a small file of the checkpoint's folder, such as config.json, from the same "
           "storage "
           "and revision. Returns `None` if there is no such file.")
      .def("__contains__", &Checkpoint::contains, "name"_a)
      .def_prop_ro("metadata", &Checkpoint::metadata,
                   "The checkpoint's metadata as strings. GGUF's numbers, booleans and lists are "
                   "given as JSON.")
      .def_prop_ro(
          "typed_metadata", &typed_metadata,
          "The checkpoint's metadata, with GGUF's numbers, booleans and lists as Python values.")
      .def_prop_ro("files", &Checkpoint::files, "The paths of the files that hold the tensors.")
      .def("read_stats", &Checkpoint::read_stats,
           "Returns how many bytes the checkpoint's loads have read so far.")
      .def("load", &load, "device"_a = nb::none(), "dtype"_a = nb::none(), nb::kw_only(),
           "names"_a = nb::none(), "slices"_a = nb::none(), "read"_a = "auto",
           "progress"_a = nb::none(), "stop"_a = nb::none(), "stream"_a = nb::none(),
           "dequantize"_a = false,
           "Loads tensors onto a device, by default the best one, and returns the arrays by "
           "name.\n\n`names` picks the tensors, and `slices` maps a name to the part of it to "
           "load. Floating tensors are cast to `dtype`. With `dequantize`, quantised weights are "
           "decoded, by default to bf16. `read` is a `ReadMode` or its name. `progress(done, "
           "total)` is called with byte counts, on other threads.\n\nWith no stream it blocks. "
           "With one it returns at once, and each array can be used as soon as it has arrived.")
      .def("load_into", &load_parts, "dsts"_a, nb::kw_only(), "read"_a = "auto",
           "progress"_a = nb::none(), "stop"_a = nb::none(), "stream"_a = nb::none(),
           "dequantize"_a = false,
           "Reads parts of tensors into existing memory. Each item of `dsts` is a stored tensor's "
           "name, a region of it, and the tensor to write. The other arguments are as for `load`.")
      .def("load_into", &load_into, "dsts"_a, nb::kw_only(), "slices"_a = nb::none(),
           "read"_a = "auto", "progress"_a = nb::none(), "stop"_a = nb::none(),
           "stream"_a = nb::none(), "dequantize"_a = false,
           "Reads tensors into existing memory, changing layout and dtype as `copy` does. `dsts` "
           "maps each stored name to the tensor to write; a `DTensor` gets its local shard. The "
           "other arguments are as for `load`.");

  module.def("open", &open, "path"_a, nb::kw_only(), "variant"_a = nb::none(),
             "revision"_a = nb::none(), "filesystem"_a = nb::none(), "only_safetensors"_a = false,
             nb::sig(signature), opens);
}

}  // namespace ferry::python
