#include <nanobind/stl/filesystem.h>

#include <ferry/pending.hpp>
#include <ferry/save.hpp>

#include "load_options.hpp"
#include "module.hpp"
#include "named_tensors.hpp"
#include "stop.hpp"
#include "transfers.hpp"
#include "wait.hpp"

namespace ferry::python {
namespace {

using Tensors = nb::typed<nb::mapping, nb::str, nb::any>;

SaveOptions save_options(std::optional<Checkpoint::Metadata> metadata,
                         const std::optional<Like<ByteCount>>& max_shard_size,
                         const Progress& progress, StopToken stop) {
  SaveOptions options{.metadata = std::move(metadata).value_or(Checkpoint::Metadata()),
                      .progress = callback_for(progress),
                      .stop = std::move(stop)};
  if (max_shard_size) options.max_shard_size = max_shard_size->get().bytes;
  return options;
}

void save_now(const std::filesystem::path& path, const Tensors& tensors,
              std::optional<Checkpoint::Metadata> metadata,
              const std::optional<Like<ByteCount>>& max_shard_size, const Progress& progress,
              const std::optional<StopFlag>& stop, const std::optional<Stream>& stream) {
  const Cancellation cancellation{stop};
  const SaveOptions options =
      save_options(std::move(metadata), max_shard_size, progress, cancellation);
  const NamedViews views = import_mapping(tensors, pointer_to(stream));
  const Stream on = placement_for(views, stream).stream;

  // So Ctrl-C finds the save either not begun, or free to stop soon.
  wait_out(std::array{without_gil([&] { return on.record(); })});
  for (const auto& [name, view] : views) wait_out(pending_writes(view));
  call_interruptibly([=] { save(path, views, on, options); }, &cancellation);
}

PendingSave save_later(const std::filesystem::path& path, const Tensors& tensors,
                       std::optional<Checkpoint::Metadata> metadata,
                       const std::optional<Like<ByteCount>>& max_shard_size,
                       const Progress& progress, const std::optional<StopFlag>& stop,
                       const std::optional<Stream>& stream) {
  const SaveOptions options =
      save_options(std::move(metadata), max_shard_size, progress, Cancellation{stop});
  const NamedViews views = import_mapping(tensors, pointer_to(stream));
  const Stream on = placement_for(views, stream).stream;
  return without_gil([&] { return save_async(path, views, on, options); });
}

/// They may need the interpreter, so this comes before the library's own wait at exit.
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
  bind_class<PendingSave>(module, "PendingSave", "A save that goes on in the background.")
      .def_ro("captured", &PendingSave::captured, "The tensors may be changed again.")
      .def_ro("completion", &PendingSave::completion,
              "The checkpoint is on the disk, or this has the error.");

  module.def("save", &save_now, "path"_a, "tensors"_a, nb::kw_only(), "metadata"_a = nb::none(),
             "max_shard_size"_a = nb::none(), "progress"_a = nb::none(), "stop"_a = nb::none(),
             "stream"_a = nb::none(),
             "Writes safetensors, after the stream's earlier work, and blocks until they are on "
             "the disk. Whatever goes wrong, `path` holds the old checkpoint or the new one. The "
             "names of nested dictionaries are joined with dots.");
  module.def("save_async", &save_later, "path"_a, "tensors"_a, "metadata"_a = nb::none(),
             "max_shard_size"_a = nb::none(), nb::kw_only(), "progress"_a = nb::none(),
             "stop"_a = nb::none(), "stream"_a = nb::none(),
             "As `save`, without waiting, even if there is no stream. Wait for `captured` before "
             "another library changes the tensors.");
  module.def("pending_saves", &pending_saves,
             "The `completion` of each save in the background that has not ended.");
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(finish_saves));
}

}  // namespace ferry::python
