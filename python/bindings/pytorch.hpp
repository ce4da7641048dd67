#pragma once

#include <dlpack/dlpack.h>
#include <nanobind/nanobind.h>

/// Direct access to PyTorch's tensors. PyTorch's `__dlpack__` is written in Python, and takes ten
/// times as long as a small copy. It also loses the flag that marks a tensor as lazily negated.
/// These functions avoid both problems, and never import PyTorch.
namespace ferry::python::pytorch {

/// Describes a `torch.Tensor` in host memory through DLPack's C interface, without taking a
/// reference. Returns false for any other object, and for a tensor that is lazily negated or
/// conjugated.
[[nodiscard]] bool describe(nanobind::handle object, DLTensor& tensor);

/// Sets the address in a tensor's description to null if its storage has been freed, as FSDP does
/// between uses. PyTorch gives such a view's offset as its address. `describe` does this itself.
void clear_address_if_freed(nanobind::handle object, DLTensor& tensor);

/// Returns a second tensor on a PyTorch tensor's storage, which keeps the memory alive even if
/// `set_` is called on the first. Returns null for other objects. Throws `Unsupported` for a
/// `DTensor`, and for a tensor that is lazily negated or conjugated.
[[nodiscard]] nanobind::object alias_of(nanobind::handle object);

/// Counts a write in a PyTorch tensor's version, so that autograd refuses a backward pass that
/// needs the old values. It does nothing to other objects.
void count_write(nanobind::handle object);

/// Whether the object is a `DTensor`.
[[nodiscard]] bool is_distributed(nanobind::handle object);

/// Whether a CUDA stream is PyTorch's current one on that GPU, and from its own pool, whose streams
/// are never destroyed.
[[nodiscard]] bool owns_stream(int gpu, void* native_stream);

/// Makes a tensor's GPU the current one while it exists, because PyTorch exports from no other.
class CurrentDevice {
 public:
  explicit CurrentDevice(nanobind::handle tensor);
  CurrentDevice(const CurrentDevice&) = delete;
  CurrentDevice& operator=(const CurrentDevice&) = delete;
  ~CurrentDevice();

 private:
  nanobind::object scope_;
};

}  // namespace ferry::python::pytorch
