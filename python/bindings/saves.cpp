#include <nanobind/stl/filesystem.h>

#include <ferry/pending.hpp>
#include <ferry/save.hpp>

#include "errors.hpp"
#include "load_options.hpp"
#include "module.hpp"
#include "named_tensors.hpp"
#include "stop.hpp"
#include "transfers.hpp"
#include "wait.hpp"

namespace ferry::python {
namespace {

using SavedTensors = nb::typed<nb::mapping, nb::str, nb::any>;
using Metadata = std::optional<nb::typed<nb::mapping, nb::str, nb::str>>;

Checkpoint::Metadata metadata_of(const Metadata& given) {
  Checkpoint::Metadata metadata;
  if (!given) return metadata;
  for (const nb::handle item : given->attr("items")()) {
    const auto text = [&](const nb::object& part) {
      if (std::string value; nb::try_cast(part, value)) return value;
      throw nb::type_error(("metadata: keys and values are text, but " +
                            printable(nb::repr(item[0]).c_str()) + " has " + class_name(part) +
                            "; convert it with str()")
                               .c_str());
    };
    metadata.emplace(text(item[0]), text(item[1]));
  }
  return metadata;
}

SaveOptions save_options(const Metadata& metadata,
                         const std::optional<Like<ByteCount>>& max_shard_size,
                         const Progress& progress, StopToken stop, bool only_this_file, bool flush,
                         bool keep_empty_metadata) {
  SaveOptions options{.metadata = metadata_of(metadata),
                      .progress = callback_for(progress),
                      .stop = std::move(stop),
                      .only_this_file = only_this_file,
                      .flush = flush,
                      .keep_empty_metadata = keep_empty_metadata};
  if (max_shard_size) options.max_shard_size = max_shard_size->get().bytes;
  return options;
}

/// Waits for the stream's work and for pending writes to the views. Ctrl-C can interrupt the wait.
void wait_for_earlier_work(const NamedViews& views, const Stream& stream) {
  wait_ignoring_failures(std::array{without_gil([&] { return stream.record(); })});
  for (const auto& [name, view] : views) wait_ignoring_failures(pending_writes(view));
}

void save_now(const std::filesystem::path& path, const SavedTensors& tensors,
              const Metadata& metadata, const std::optional<Like<ByteCount>>& max_shard_size,
              const Progress& progress, const std::optional<StopFlag>& stop,
              const std::optional<Stream>& stream, bool only_this_file, bool flush,
              bool keep_empty_metadata) {
  const Cancellation cancellation{stop};
  const SaveOptions options = save_options(metadata, max_shard_size, progress, cancellation,
                                           only_this_file, flush, keep_empty_metadata);
  NamedViews views = import_mapping(tensors, pointer_to(stream));
  const Stream on = placement_for(views, stream).stream;

  // Earlier work is awaited first, so that Ctrl-C finds the save either not yet begun, or running
  // and able to stop soon.
  wait_for_earlier_work(views, on);
  call_interruptibly([=, views = std::move(views)] { save(path, views, on, options); },
                     &cancellation);
}

nb::bytes serialize_now(const SavedTensors& tensors, const Metadata& metadata,
                        bool keep_empty_metadata, const std::optional<Stream>& stream) {
  const SaveOptions options{.metadata = metadata_of(metadata),
                            .keep_empty_metadata = keep_empty_metadata};
  const NamedViews views = import_mapping(tensors, pointer_to(stream));
  const Stream on = placement_for(views, stream).stream;
  wait_for_earlier_work(views, on);
  nb::object file;
  const auto allocate = [&](std::size_t size) {
    const nb::gil_scoped_acquire held;
    file = nb::steal(PyBytes_FromStringAndSize(nullptr, static_cast<Py_ssize_t>(size)));
    PyErr_Clear();
    return file.is_valid() ? reinterpret_cast<std::byte*>(PyBytes_AsString(file.ptr())) : nullptr;
  };
  without_gil([&] { serialize(views, allocate, on, options); });
  return nb::borrow<nb::bytes>(file);
}

PendingSave save_later(const std::filesystem::path& path, const SavedTensors& tensors,
                       const Metadata& metadata,
                       const std::optional<Like<ByteCount>>& max_shard_size,
                       const Progress& progress, const std::optional<StopFlag>& stop,
                       const std::optional<Stream>& stream, bool only_this_file, bool flush,
                       bool keep_empty_metadata) {
  const SaveOptions options = save_options(metadata, max_shard_size, progress, Cancellation{stop},
                                           only_this_file, flush, keep_empty_metadata);
  const NamedViews views = import_mapping(tensors, pointer_to(stream));
  const Stream on = placement_for(views, stream).stream;
  return without_gil([&] { return save_async(path, views, on, options); });
}

/// Waits for the background saves at exit. They may need the interpreter, so this must come before
/// the library's own wait, by which time the interpreter has gone.
void finish_saves() {
  for (const Event& save : pending_saves()) {
    try {
      wait(save);
    } catch (const Error& error) {
      PySys_FormatStderr("ferry: %s\n", error.what());
    }
  }
}

}  // namespace

void bind_saves(nb::module_& module) {
  bind_class<PendingSave>(module, "PendingSave",
                          "A save that is running in the background, from `save_async`.")
      .def_ro("captured", &PendingSave::captured,
              "The event that completes once the tensors may be changed again.")
      .def_ro("completion", &PendingSave::completion,
              "The event that completes once the checkpoint is on the disk, or fails with the "
              "save's error.");

  module.def(
      "save", &save_now, "path"_a, "tensors"_a, nb::kw_only(), "metadata"_a = nb::none(),
      "max_shard_size"_a = nb::none(), "progress"_a = nb::none(), "stop"_a = nb::none(),
      "stream"_a = nb::none(), "only_this_file"_a = false, "flush"_a = true,
      "keep_empty_metadata"_a = false,
      "Writes tensors as safetensors, after the stream's earlier work, and blocks until they are "
      "on the disk. Whatever goes wrong, `path` holds the old checkpoint or the new one, "
      "whole.\n\n`path` is a file, or a folder in which to write model.safetensors. The names of "
      "nested dictionaries are joined with dots. Above `max_shard_size`, the checkpoint is written "
      "as shards with an index.\n\nWith `only_this_file`, `path` is the one file to write, and any "
      "index or shards beside it are left alone. With `flush=False` the save returns before the "
      "disk has the data, so it survives a kill but not a power cut. `keep_empty_metadata` writes "
      "`__metadata__` even if it is empty.");
  module.def("serialize", &serialize_now, "tensors"_a, nb::kw_only(), "metadata"_a = nb::none(),
             "keep_empty_metadata"_a = false, "stream"_a = nb::none(),
             "Returns the bytes of the safetensors file that `save` would write.");
  module.def("save_async", &save_later, "path"_a, "tensors"_a, "metadata"_a = nb::none(),
             "max_shard_size"_a = nb::none(), nb::kw_only(), "progress"_a = nb::none(),
             "stop"_a = nb::none(), "stream"_a = nb::none(), "only_this_file"_a = false,
             "flush"_a = true, "keep_empty_metadata"_a = false,
             "Starts a `save` in the background, and returns without waiting, even if there is no "
             "stream. Wait for `captured` before another library changes the tensors. A normal "
             "exit waits for the save.");
  module.def("pending_saves", &pending_saves,
             "Returns the `completion` event of each background save that has not ended.");
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(finish_saves));
}

}  // namespace ferry::python
