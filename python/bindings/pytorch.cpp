#include "pytorch.hpp"

#include <optional>

#include <dlfcn.h>

#include <ferry/error.hpp>

#include "gil.hpp"

namespace ferry::python::pytorch {
namespace {

/// Functions of PyTorch's stable C interface, which it has from 2.16. Each returns 0 on success.
struct StableAbi {
  static std::optional<StableAbi> find() {
    StableAbi abi{};
    void* library = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
    const auto bind = [library]<class Function>(Function*& function, const char* name) {
      function = reinterpret_cast<Function*>(dlsym(library, name));
      return function != nullptr;
    };
    const bool found = library && bind(abi.handle_of, "torch_tensor_from_pyobject") &&
                       bind(abi.is_neg, "torch_is_neg") &&
                       bind(abi.storage_offset, "aoti_torch_get_storage_offset") &&
                       bind(abi.release, "aoti_torch_delete_tensor_object");
    return found ? std::optional(abi) : std::nullopt;
  }

  std::int32_t (*handle_of)(void* object, void** handle);
  std::int32_t (*is_neg)(void* handle, bool* result);
  std::int32_t (*storage_offset)(void* handle, std::int64_t* result);
  std::int32_t (*release)(void* handle);
};

void clear_address_if_freed(std::int64_t storage_offset, DLTensor& tensor) {
  const auto width = static_cast<std::uintptr_t>(tensor.dtype.bits * tensor.dtype.lanes / 8);
  const auto address = reinterpret_cast<std::uintptr_t>(tensor.data);
  if (address == static_cast<std::uintptr_t>(storage_offset) * width) tensor.data = nullptr;
}

/// The parts of `torch.Tensor` that the bindings use. The references are never released.
struct TensorType {
  /// Returns false for a lazily negated tensor, for which DLPack would give the values before the
  /// negation.
  bool describe_unless_negated(nb::handle object, DLTensor& tensor) const {
    if (!abi) {
      if (is_neg(object).is(Py_True) || describe(object.ptr(), &tensor) != 0) return false;
      pytorch::clear_address_if_freed(object, tensor);
      return true;
    }
    // The C interface takes half the time: Python's `is_neg` releases the GIL, and `describe` is
    // faster while a handle exists.
    void* handle = nullptr;
    if (abi->handle_of(object.ptr(), &handle) != 0) return false;
    bool negated = true;
    abi->is_neg(handle, &negated);
    const bool described = !negated && describe(object.ptr(), &tensor) == 0;
    if (std::int64_t offset = 0; described && abi->storage_offset(handle, &offset) == 0) {
      clear_address_if_freed(offset, tensor);
    }
    abi->release(handle);
    return described;
  }

  PyTypeObject* type = nullptr;
  nb::handle parameter;
  nb::handle is_neg;
  nb::handle is_conj;
  nb::handle increment_versions;
  DLPackDLTensorFromPyObjectNoSync describe = nullptr;
  std::optional<StableAbi> abi;
};

DLPackDLTensorFromPyObjectNoSync find_describer(nb::handle type) {
  constexpr const char* name = "dlpack_exchange_api";
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (!PyCapsule_IsValid(capsule.ptr(), name)) return nullptr;
  const auto* api = static_cast<DLPackExchangeAPI*>(PyCapsule_GetPointer(capsule.ptr(), name));
  if (api->header.version.major != DLPACK_MAJOR_VERSION) return nullptr;
  return api->dltensor_from_py_object_no_sync;
}

/// Returns null until the program has imported PyTorch.
const TensorType* tensor_type() {
  static constinit TensorType found;  // The GIL guards it.
  if (found.type != nullptr) return &found;
  const nb::handle torch = PyDict_GetItemString(PyImport_GetModuleDict(), "torch");
  const nb::object layers = torch.is_valid() ? nb::getattr(torch, "nn", nb::none()) : nb::none();
  nb::object parameter = nb::getattr(layers, "Parameter", nb::none());
  if (!parameter.is_type()) return nullptr;
  nb::object type = torch.attr("Tensor");
  found = {.type = reinterpret_cast<PyTypeObject*>(type.ptr()),
           .parameter = parameter.release(),
           .is_neg = nb::getattr(type, "is_neg").release(),
           .is_conj = nb::getattr(type, "is_conj").release(),
           .increment_versions = nb::getattr(torch.attr("_C"), "_increment_version").release(),
           .describe = find_describer(type),
           .abi = StableAbi::find()};
  type.release();
  return &found;
}

}  // namespace

bool describe(nb::handle object, DLTensor& tensor) {
  const TensorType* torch = tensor_type();
  if (!torch || !torch->describe) return false;
  // Any other subclass may keep its values anywhere.
  if (Py_TYPE(object.ptr()) != torch->type && !object.type().is(torch->parameter)) return false;
  if (!torch->describe_unless_negated(object, tensor)) {
    PyErr_Clear();  // The caller falls back on `__dlpack__`, whose message is better.
    return false;
  }
  return tensor.device.device_type == kDLCPU &&
         (tensor.dtype.code != kDLComplex || !torch->is_conj(object).is(Py_True));
}

void clear_address_if_freed(nb::handle object, DLTensor& tensor) {
  clear_address_if_freed(nb::cast<std::int64_t>(object.attr("storage_offset")()), tensor);
}

nb::object alias_of(nb::handle object) {
  const TensorType* torch = tensor_type();
  if (!torch || !PyObject_TypeCheck(object.ptr(), torch->type)) return {};
  if (is_distributed(object)) {
    throw Error(ErrorCode::Unsupported,
                "a DTensor is spread over ranks; call full_tensor() for all of it or to_local() "
                "for this rank's part, or save it with torch.distributed.checkpoint.save");
  }
  if (torch->is_neg(object).is(Py_True) || torch->is_conj(object).is(Py_True)) {
    throw Error(ErrorCode::Unsupported,
                "the tensor is lazily negated or conjugated, so its memory does not hold its "
                "values; call resolve_neg() and resolve_conj() first");
  }
  return object.attr("detach")();
}

void count_write(nb::handle object) {
  if (PyObject_CheckBuffer(object.ptr())) return;
  const TensorType* torch = tensor_type();
  if (!torch || !PyObject_TypeCheck(object.ptr(), torch->type)) return;
  torch->increment_versions(nb::make_tuple(object));
}

bool is_distributed(nb::handle object) {
  const TensorType* torch = tensor_type();
  if (!torch || Py_TYPE(object.ptr()) == torch->type) return false;
  const nb::handle module =
      PyDict_GetItemString(PyImport_GetModuleDict(), "torch.distributed.tensor");
  const nb::object type =
      module.is_valid() ? nb::getattr(module, "DTensor", nb::none()) : nb::none();
  return type.is_type() &&
         PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(type.ptr()));
}

bool owns_stream(int gpu, void* native_stream) {
  const nb::handle cuda = PyDict_GetItemString(PyImport_GetModuleDict(), "torch.cuda");
  if (!cuda.is_valid() || !cuda.attr("is_initialized")().is(Py_True)) return false;
  const nb::object current = cuda.attr("current_stream")(gpu);
  const nb::int_ handle(reinterpret_cast<std::uintptr_t>(native_stream));
  // The id of an `ExternalStream` is its handle.
  return handle.equal(current.attr("cuda_stream")) && !handle.equal(current.attr("stream_id"));
}

CurrentDevice::CurrentDevice(nb::handle tensor)
    : scope_(nb::module_::import_("torch.cuda").attr("device_of")(tensor)) {
  scope_.attr("__enter__")();
}

CurrentDevice::~CurrentDevice() {
  const nb::error_scope pending;
  const nb::object result =
      nb::steal(PyObject_CallMethod(scope_.ptr(), "__exit__", "OOO", Py_None, Py_None, Py_None));
  if (!result.is_valid()) PyErr_WriteUnraisable(scope_.ptr());
}

}  // namespace ferry::python::pytorch
