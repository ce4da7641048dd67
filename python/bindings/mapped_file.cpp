#include <ferry/mapped_file.hpp>

#include "module.hpp"
#include "viewable.hpp"

namespace ferry::python {

void bind_mapped_file(nb::module_& module) {
  bind_class<MappedFile>(
      module, "MappedFile",
      "A private, writable mapping of one of a checkpoint's files. Writes never reach the file. If "
      "the file shrinks while it is mapped, reading the lost bytes ends the process.")
      .def(nb::init<const Checkpoint&, std::size_t>(), "checkpoint"_a, "file"_a = 0)
      .def(
          "view", [](const MappedFile& self) { return View(self.view()); },
          "Returns a view of the whole file, which keeps the mapping alive.")
      .def("will_need", &MappedFile::will_need, "offset"_a, "size"_a,
           "Starts to read those bytes, and some after them, in the background. Raises `IoError` "
           "if the file has changed.");
}

}  // namespace ferry::python
