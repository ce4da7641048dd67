#include "foreign.hpp"

#include <string>
#include <string_view>

#include "element_types.hpp"
#include "errors.hpp"
#include "module.hpp"
#include "pytorch.hpp"
#include "wait.hpp"

namespace ferry::python {
namespace {

static_assert(sizeof(Py_ssize_t) == sizeof(std::int64_t));

/// Takes ownership of the capsule's tensor if the capsule is called `name`, and otherwise returns
/// null. Renaming the capsule tells its destructor not to delete the tensor.
template <class Managed>
Managed* consume(nb::handle capsule, const char* name, const char* used_name) {
  if (!PyCapsule_IsValid(capsule.ptr(), name)) return nullptr;
  auto* managed = static_cast<Managed*>(PyCapsule_GetPointer(capsule.ptr(), name));
  PyCapsule_SetName(capsule.ptr(), used_name);
  return managed;
}

nb::object request_capsule(nb::handle object, nb::handle stream) {
  const nb::object request = object.attr("__dlpack__");
  try {
    return request("stream"_a = stream,
                   "max_version"_a = nb::make_tuple(DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION));
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError)) throw;
  }
  return stream.is_none() ? request() : request("stream"_a = stream);
}

/// Throws the reason why an object with no `__dlpack__` could not be taken as a buffer either.
[[noreturn]] void refuse(nb::handle object) {
  if (!PyObject_CheckBuffer(object.ptr())) {
    throw nb::type_error(
        ("a tensor needs DLPack or the buffer protocol, but " + class_name(object) + " has neither")
            .c_str());
  }
  const nb::object view = nb::handle(reinterpret_cast<PyObject*>(&PyMemoryView_Type))(object);
  throw Error(ErrorCode::Unsupported,
              nb::str("no dtype and layout match a buffer of format {!r} with strides {}")
                  .format(view.attr("format"), view.attr("strides"))
                  .c_str());
}

}  // namespace

ForeignTensor::~ForeignTensor() {
  if (buffer_.obj != nullptr) PyBuffer_Release(&buffer_);
  if (legacy_ != nullptr && legacy_->deleter != nullptr) legacy_->deleter(legacy_);
  if (versioned_ != nullptr && versioned_->deleter != nullptr) versioned_->deleter(versioned_);
}

bool ForeignTensor::peek(nb::handle object) { return take_buffer(object) || take_pytorch(object); }

void ForeignTensor::take(nb::handle object, const Stream* stream) {
  if (take_buffer(object)) return;
  if (PyCapsule_CheckExact(object.ptr())) return take_capsule(object);
  if (const nb::object alias = pytorch::alias_of(object); alias.is_valid()) {
    if (take_pytorch(alias)) return;
    const pytorch::CurrentDevice current(alias);
    take_dlpack(alias, stream);
    return pytorch::clear_address_if_freed(alias, tensor_);
  }
  if (!nb::hasattr(object, "__dlpack__")) refuse(object);
  take_dlpack(object, stream);
}

bool ForeignTensor::is_untyped(nb::handle object) const {
  return buffer_.obj != nullptr && tensor_.ndim == 1 && tensor_.strides == nullptr &&
         from_dlpack(tensor_.dtype) == DType::U8 && !nb::hasattr(object, "__dlpack__");
}

bool ForeignTensor::take_buffer(nb::handle object) {
  if (!PyObject_CheckBuffer(object.ptr())) return false;
  if (PyObject_GetBuffer(object.ptr(), &buffer_, PyBUF_RECORDS_RO) != 0) {
    if (!PyErr_ExceptionMatches(PyExc_Exception)) throw nb::python_error();
    PyErr_Clear();
    return false;
  }
  const std::optional<DLDataType> type = format_to_dlpack(
      buffer_.format ? buffer_.format : "B", static_cast<std::size_t>(buffer_.itemsize));
  bool usable = type.has_value();
  if (usable && !PyBuffer_IsContiguous(&buffer_, 'C')) {
    for (const Py_ssize_t bytes :
         std::span(buffer_.strides, static_cast<std::size_t>(buffer_.ndim))) {
      usable = usable && bytes % buffer_.itemsize == 0;
      strides_.push_back(bytes / buffer_.itemsize);
    }
  }
  if (!usable) {
    PyBuffer_Release(&buffer_);
    return false;
  }
  read_only_ = buffer_.readonly != 0;
  tensor_ = {.data = buffer_.buf,
             .device = {kDLCPU, 0},
             .ndim = buffer_.ndim,
             .dtype = *type,
             .shape = reinterpret_cast<std::int64_t*>(buffer_.shape),
             .strides = strides_.empty() ? nullptr : strides_.data()};
  return true;
}

bool ForeignTensor::take_pytorch(nb::handle object) {
  if (!pytorch::describe(object, tensor_)) return false;
  pytorch_ = nb::borrow(object);
  return true;
}

void ForeignTensor::take_dlpack(nb::handle object, const Stream* stream) {
  const nb::object where = object.attr("__dlpack_device__")();
  const Device device = device_of(
      {static_cast<DLDeviceType>(nb::cast<int>(nb::int_(where[0]))), nb::cast<int>(where[1])});
  if (device == Device::cpu()) {
    take_capsule(request_capsule(object, nb::none()));
  } else {
    const bool is_direct = stream != nullptr && stream->device() == device;
    const Stream joined =
        is_direct ? *stream : without_gil([&] { return Stream::borrow(device, nullptr); });
    const void* handle = without_gil([&] { return joined.native_handle(); });
    take_capsule(request_capsule(object, nb::int_(reinterpret_cast<std::uintptr_t>(handle))));
    if (!is_direct) wait(without_gil([&] { return joined.record(); }));
  }
  // JAX's arrays are immutable, but it exports legacy capsules, which have no read-only flag.
  read_only_ = read_only_ || class_name(object).starts_with("jaxlib.");
}

void ForeignTensor::take_capsule(nb::handle capsule) {
  legacy_ = consume<DLManagedTensor>(capsule, "dltensor", "used_dltensor");
  if (legacy_ != nullptr) {
    tensor_ = legacy_->dl_tensor;
    return;
  }
  versioned_ =
      consume<DLManagedTensorVersioned>(capsule, "dltensor_versioned", "used_dltensor_versioned");
  if (versioned_ == nullptr) {
    throw Error(ErrorCode::InvalidArgument,
                std::string("expected an unused DLPack capsule, not ") + nb::repr(capsule).c_str());
  }
  if (const std::uint32_t major = versioned_->version.major; major != DLPACK_MAJOR_VERSION) {
    throw Error(ErrorCode::Unsupported, "DLPack " + std::to_string(major) + " is not supported");
  }
  tensor_ = versioned_->dl_tensor;
  if (tensor_.dtype.bits < 8 && (versioned_->flags & DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED)) {
    throw Error(ErrorCode::Unsupported,
                "the tensor's elements of " + std::to_string(tensor_.dtype.bits) +
                    " bits are padded to bytes, but only packed ones have a dtype");
  }
  // A copy counts as read-only too, because a write to it would not reach the original.
  read_only_ = versioned_->flags & (DLPACK_FLAG_BITMASK_READ_ONLY | DLPACK_FLAG_BITMASK_IS_COPIED);
}

Device device_of(DLDevice device) {
  switch (device.device_type) {
    case kDLCPU:
    case kDLCUDAHost:
    case kDLROCMHost:
      return Device::cpu();
    case kDLCUDA:
    case kDLCUDAManaged:
      return Device::parse("cuda:" + std::to_string(device.device_id));
    default:
      throw Error(ErrorCode::Unsupported, "cannot take memory of DLPack's device type " +
                                              std::to_string(device.device_type) +
                                              ", only the host's and CUDA's");
  }
}

}  // namespace ferry::python
