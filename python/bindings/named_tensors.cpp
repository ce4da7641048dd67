#include "named_tensors.hpp"

#include <vector>

#include <nanobind/stl/string.h>

#include "errors.hpp"
#include "import.hpp"
#include "transfers.hpp"

namespace ferry::python {
namespace {

// NOLINTNEXTLINE(misc-no-recursion): its depth is limited
void add_tensors(NamedViews& views, const std::string& prefix, nb::handle tensors,
                 const ImportNamed& import_one, int depth) {
  constexpr int deepest = 64;
  if (depth > deepest)
    throw Error(ErrorCode::InvalidArgument, "the tensors are nested over 64 deep");
  const nb::object mapping = nb::module_::import_("collections.abc").attr("Mapping");
  for (const nb::handle item : tensors.attr("items")()) {
    const nb::object key = item[0];
    const nb::object value = item[1];
    std::string name;
    // Nested keys may be integers, as in the state of a PyTorch optimiser.
    const bool is_number = depth > 0 && PyLong_CheckExact(key.ptr());
    if (!nb::try_cast(is_number ? nb::str(key) : key, name)) {
      throw nb::type_error(("a tensor's name is text, not " + class_name(key)).c_str());
    }
    name.insert(0, prefix);
    if (!PyObject_CheckBuffer(value.ptr()) && nb::isinstance(value, mapping)) {
      add_tensors(views, name + '.', value, import_one, depth + 1);
    } else {
      views.emplace_back(name, import_one(name, value));
    }
  }
}

}  // namespace

BufferView import_named(const std::string& name, nb::handle tensor, const Stream* stream,
                        bool writes) {
  const auto subject = [&] { return "tensor \"" + printable(name) + "\": "; };
  try {
    return (writes ? import_destination : import_view)({nb::borrow(tensor)}, stream);
  } catch (const Error& error) {
    throw Error(error.code(), subject() + error.what());
  } catch (const nb::builtin_exception& error) {
    throw nb::builtin_exception(error.type(), (subject() + error.what()).c_str());
  }
}

NamedViews import_mapping(nb::handle tensors, const Stream* stream) {
  return import_mapping(tensors, [stream](const std::string& name, nb::handle tensor) {
    return import_named(name, tensor, stream);
  });
}

NamedViews import_mapping(nb::handle tensors, const ImportNamed& import_one) {
  NamedViews views;
  add_tensors(views, "", tensors, import_one, 0);
  return views;
}

Placement placement_for(const NamedViews& views, const std::optional<Stream>& stream) {
  if (stream) return {stream, std::nullopt};
  std::vector<BufferView> all;
  for (const auto& [name, view] : views) all.push_back(view);
  return {std::nullopt, device_for(all)};
}

}  // namespace ferry::python
