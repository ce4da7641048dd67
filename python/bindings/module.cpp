#include "module.hpp"

#include <nanobind/stl/filesystem.h>

#include <ferry/trace.hpp>
#include <ferry/version.hpp>

NB_MODULE(_core, module) {
  using namespace ferry::python;

  // Work that is in flight at exit keeps its objects for good, by design.
  nb::set_leak_warnings(false);
  watch_interpreter();

  module.doc() = "The compiled part of tensorferry. The package exports all of its names.";
  for (const auto bind :
       {bind_errors, bind_enums, bind_devices, bind_memory, bind_streams, bind_viewable,
        bind_buffers, bind_views, bind_transfers, bind_typed_buffer, bind_arrays,
        bind_host_transfers, bind_checkpoints, bind_mapped_file, bind_saves, bind_conversions,
        bind_pager, bind_block_cache}) {
    bind(module);
  }

  module.def("version", &ferry::version, "Returns the library's version, such as '0.1.0'.");
  module.def(
      "start_trace", &ferry::start_trace, "path"_a, ReleasesGil(),
      "Starts to record all work that is submitted from now on, in a file that Perfetto opens.");
  module.def("stop_trace", &ferry::stop_trace, ReleasesGil(),
             "Finishes the trace and its file, if one is being recorded. Work that is still in "
             "flight is left out.");
}
