#include "arguments.hpp"

#include <complex>
#include <string>

#include <ferry/parse.hpp>

#include "errors.hpp"
#include "module.hpp"

namespace ferry::python {
namespace {

[[noreturn]] void refuse(const char* expected, nb::handle object) {
  throw nb::type_error((std::string(expected) + ", not " + class_name(object)).c_str());
}

std::string text_of(nb::handle object) { return nb::cast<std::string>(nb::str(object)); }

Scalar integer_scalar(nb::handle object) {
  if (std::int64_t value = 0; nb::try_cast(object, value)) return value;
  if (std::uint64_t value = 0; nb::try_cast(object, value)) return value;
  throw Error(ErrorCode::OutOfRange, "the value " + text_of(object) + " does not fit in 64 bits");
}

Stream open_stream(const std::optional<Device>& device) {
  return without_gil([&] { return Stream(device ? *device : Device::best()); });
}

}  // namespace

template <>
ByteCount Like<ByteCount>::get() const {
  if (!nb::isinstance<nb::str>(object) && !PyIndex_Check(object.ptr())) {
    refuse("a size is a number of bytes, or text such as '256MiB'", object);
  }
  return {parse_size(text_of(object))};
}

template <>
Device Like<Device>::get() const {
  if (nb::isinstance<Device>(object)) return nb::cast<Device>(object);
  if (!nb::isinstance<nb::str>(object) &&
      std::string_view(Py_TYPE(object.ptr())->tp_name) != "torch.device") {
    refuse("a device is a Device, or a name such as 'cuda:0'", object);
  }
  const std::string name = text_of(object);
  return without_gil([&] { return Device::parse(name); });
}

template <>
DType Like<DType>::get() const {
  if (DType dtype{}; nb::try_cast(object, dtype, false)) return dtype;
  if (object.is(&PyLong_Type)) return DType::I64;
  if (object.is(&PyFloat_Type)) return DType::F64;
  if (object.is(&PyComplex_Type)) return DType::C128;
  // Other libraries' dtypes print as "float32" or "torch.float32"; NumPy's scalar types have names.
  const std::string name = text_of(object.is_type() ? nb::getattr(object, "__name__") : object);
  return parse_dtype(name.substr(name.rfind('.') + 1));
}

template <>
ReadMode Like<ReadMode>::get() const {
  if (ReadMode mode{}; nb::try_cast(object, mode, false)) return mode;
  return parse_read_mode(text_of(object));
}

template <>
PagerPolicy Like<PagerPolicy>::get() const {
  if (PagerPolicy policy{}; nb::try_cast(object, policy, false)) return policy;
  return parse_pager_policy(text_of(object));
}

template <>
TensorRegion Like<TensorRegion>::get() const {
  const auto number = [](nb::handle value) -> std::optional<std::int64_t> {
    if (value.is_none()) return std::nullopt;
    if (std::int64_t whole = 0; !PyBool_Check(value.ptr()) && nb::try_cast(value, whole))
      return whole;
    refuse("a region has Slices, or as in NumPy, slices and integers", value);
  };
  const nb::tuple parts = PyTuple_Check(object.ptr()) ? nb::tuple(object) : nb::make_tuple(object);
  TensorRegion region;
  std::int64_t axis = 0;
  for (const nb::handle part : parts) {
    if (nb::isinstance<Slice>(part)) {
      region.push_back(nb::cast<Slice>(part));
    } else if (part.is(Py_Ellipsis) && axis >= 0) {
      axis -= static_cast<std::int64_t>(parts.size());  // The rest count from the end.
    } else if (PySlice_Check(part.ptr())) {
      region.push_back({axis, number(part.attr("start")), number(part.attr("stop")),
                        number(part.attr("step")).value_or(1)});
    } else if (const std::optional<std::int64_t> index = number(part)) {
      region.push_back({.axis = axis, .index = index});
    } else {
      refuse("a region cannot add an axis with", part);
    }
    ++axis;
  }
  return region;
}

template <>
Scalar Like<Scalar>::get() const {
  // The scalars of NumPy, PyTorch, MLX and JAX all have `item`.
  const bool is_plain = PyFloat_Check(object.ptr()) || PyLong_Check(object.ptr());
  const nb::object value =
      is_plain || !nb::hasattr(object, "item") ? object : object.attr("item")();
  if (PyBool_Check(value.ptr())) return value.is(Py_True);
  if (PyLong_Check(value.ptr())) return integer_scalar(value);
  if (PyFloat_Check(value.ptr())) return PyFloat_AsDouble(value.ptr());
  if (!PyComplex_Check(value.ptr())) refuse("the value must be a number", object);
  return std::complex(PyComplex_RealAsDouble(value.ptr()), PyComplex_ImagAsDouble(value.ptr()));
}

template <>
Shape Like<Shape>::get() const {
  std::vector<std::int64_t> extents;
  if (!nb::try_cast(object, extents)) refuse("a shape is a sequence of 64-bit integers", object);
  return extents;
}

Placement::Placement(const std::optional<Stream>& given, const std::optional<Device>& device)
    : stream(given ? *given : open_stream(device)), blocks(!given) {
  if (device && *device != stream.device()) {
    throw Error(ErrorCode::DeviceMismatch, "the device is " + device->name() +
                                               " but the stream is on " + stream.device().name());
  }
}

nb::handle shape_to_python(const Shape& shape) noexcept {
  try {
    const nb::object type = nb::module_::import_("tensorferry._types").attr("Shape");
    nb::list extents;
    for (const std::int64_t extent : shape) extents.append(extent);
    return type(extents).release();
  } catch (...) {
    raise_current_exception();
    return {};
  }
}

}  // namespace ferry::python
