#include <ferry/mapped_file.hpp>

#include "module.hpp"
#include "viewable.hpp"

namespace ferry::python {

void bind_mapped_file(nb::module_& module) {
  bind_class<MappedFile>(module, "MappedFile",
                         "A private, writable mapping of one of a checkpoint's files. A file that "
                         "shrinks under it ends the process.")
      .def(nb::init<const Checkpoint&, std::size_t>(), "checkpoint"_a, "file"_a = 0)
      .def(
          "view", [](const MappedFile& self) { return View(self.view()); },
          "The whole file. The view keeps the mapping alive.")
      .def("will_need", &MappedFile::will_need, "offset"_a, "size"_a,
           "Has those bytes read in the background, and some after them. Raises `IoError` if the "
           "file has changed.");
}

}  // namespace ferry::python
